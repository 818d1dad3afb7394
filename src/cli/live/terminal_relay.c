#include "cli/live/terminal_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/files.h"
#include "base/pidfd.h"
#include "text/style.h"
#include "tui/tui.h"

enum {
    CHUNK = 1 << 16,
    TICK_MS = 200,
    MOST_SPOOLED = 256 << 20,
    MOST_IN_FLIGHT = 32, /* chunks: more than a pseudo-terminal holds */
    UI_NICENESS = 5,
};

struct relay {
    struct terminal_relay_setup fds;
    struct termios modes; /* of the terminal, as it was found */
    pid_t ui;             /* 0 unless the UI is open */
    int ui_alive;         /* hangs up when the UI ends */
    off_t spooled;
    bool is_recording, has_begun;
};

static const int group_signals[] = {SIGQUIT, SIGTERM, SIGHUP,  SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU};

static volatile sig_atomic_t was_interrupted;

static struct error *show(const struct relay *relay, const struct live_order *order)
{
    const struct terminal_relay_setup *fds = &relay->fds;
    CLEANUP(recording_close) struct recording *recording = NULL;
    TRY(recording_open(order->path, &recording));
    struct tui_request request = {.recording = recording,
                                  .metric = order->metric,
                                  .terminal = fds->terminal,
                                  .output = fds->has_program ? fds->spool : -1,
                                  .input = fds->has_input ? fds->master : -1};
    int ending_signal = 0;
    return tui_run(&request, &ending_signal);
}

static void open_ui(struct relay *relay, const struct live_order *order)
{
    int ends[2];
    pid_t pid = pipe(ends) == 0 ? fork() : -1;
    if (pid < 0) {
        print_warning("cannot start the terminal UI: %s", strerror(errno));
        return;
    }
    if (pid == 0) {
        close(relay->fds.channel);
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
        signal(SIGTTOU, SIG_DFL);
        signal(SIGTTIN, SIG_DFL);
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + UI_NICENESS);
        struct error *error = show(relay, order);
        if (error)
            print_failure(error);
        _exit(error ? STATUS_FAILED : STATUS_OK);
    }
    close(ends[1]);
    relay->ui = pid;
    relay->ui_alive = ends[0];
}

/* Output is held from the start, since the program may write before the UI has opened. */
static bool holds_output(const struct relay *relay)
{
    return relay->fds.spool >= 0;
}

/* Waits for the UI to end, and writes what the program wrote meanwhile. */
static void take_terminal_back(struct relay *relay)
{
    static const char reset[] = "\033[?1000;1006l\033[m\033[?25h\033[?1l\033>\033[?1049l";
    const struct terminal_relay_setup *fds = &relay->fds;
    int status = 0;
    if (relay->ui) {
        waitpid(relay->ui, &status, 0);
        close(TAKE_FD(relay->ui_alive));
    }
    relay->ui = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) { /* the one end that the UI cannot tidy up after */
        tcsetattr(fds->terminal, TCSANOW, &relay->modes);
        file_write_all(fds->terminal, reset, strlen(reset));
    }
    char chunk[CHUNK];
    ssize_t size;
    for (off_t at = 0;
         at < relay->spooled && (size = pread(fds->spool, chunk, MIN(CHUNK, relay->spooled - at), at)) > 0; at += size)
        file_write_all(fds->terminal, chunk, (size_t)size);
    close(TAKE_FD(relay->fds.spool));
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM && WTERMSIG(status) != SIGINT)
        print_warning("the terminal UI died: %s", strsignal(WTERMSIG(status)));

    /* From here the terminal itself echoes what is typed. */
    struct termios modes;
    if (tcgetattr(fds->master, &modes) == 0) {
        modes.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(fds->master, TCSANOW, &modes);
    }
}

static void close_ui(struct relay *relay)
{
    if (relay->ui) {
        pidfd_signal_child(relay->ui, SIGTERM);
        pidfd_signal_child(relay->ui, SIGCONT);
    }
    if (holds_output(relay))
        take_terminal_back(relay);
}

/* False when there is no more for now. */
static bool relay_output(struct relay *relay)
{
    char chunk[CHUNK];
    ssize_t size = read(relay->fds.master, chunk, sizeof chunk);
    if (size <= 0) {
        if (size == 0 || (errno != EAGAIN && errno != EINTR)) /* the last writer has gone */
            close(TAKE_FD(relay->fds.master));
        return false;
    }
    if (holds_output(relay) && relay->spooled < MOST_SPOOLED && file_write_all(relay->fds.spool, chunk, (size_t)size)) {
        relay->spooled += size;
        return true;
    }
    bool is_full = holds_output(relay);
    close_ui(relay);
    file_write_all(relay->fds.terminal, chunk, (size_t)size);
    if (is_full)
        print_note("the view closed, having no room to hold more of the program's output; recording goes on");
    return true;
}

static void relay_input(const struct relay *relay)
{
    char line[PIPE_BUF];
    ssize_t size = read(relay->fds.terminal, line, sizeof line);
    if (size == 0)
        line[size++] = (char)relay->modes.c_cc[VEOF];
    if (size > 0)
        file_write_all(relay->fds.master, line, (size_t)size);
}

static void take_order(struct relay *relay)
{
    struct live_order order;
    if (recv(relay->fds.channel, &order, sizeof order, 0) != sizeof order)
        order.kind = LIVE_END_NOW; /* sonde has died */
    relay->is_recording = order.kind == LIVE_SHOW;
    if (order.kind == LIVE_SHOW && holds_output(relay))
        open_ui(relay, &order);
    if (order.kind == LIVE_END_NOW || !relay->ui)
        close_ui(relay);
    relay->has_begun = true;
}

static void on_ui_end(struct relay *relay)
{
    take_terminal_back(relay);
    if (relay->is_recording && relay->fds.has_program && !was_interrupted)
        print_note("still recording until the program ends; Ctrl-C interrupts it");
}

static void hang_up_when_done(struct relay *relay)
{
    bool waits_for_program = relay->is_recording && relay->fds.has_program;
    if (relay->fds.channel < 0 || relay->ui || !relay->has_begun || waits_for_program)
        return;
    for (int i = 0; i < MOST_IN_FLIGHT && relay->fds.master >= 0 && relay_output(relay); i++)
        continue;
    close(TAKE_FD(relay->fds.channel));
}

static void step(struct relay *relay)
{
    const struct terminal_relay_setup *fds = &relay->fds;
    struct winsize size;
    if (ioctl(fds->terminal, TIOCGWINSZ, &size) == 0)
        ioctl(fds->master, TIOCSWINSZ, &size);
    bool takes_input = fds->has_input && relay->is_recording && !relay->ui && tcgetpgrp(fds->terminal) == getpgrp();
    struct pollfd watched[] = {{fds->master, POLLIN},
                               {fds->channel, POLLIN},
                               {relay->ui_alive, POLLIN},
                               {takes_input ? fds->terminal : -1, POLLIN}};
    poll(watched, COUNT_OF(watched), fds->channel >= 0 ? TICK_MS : -1);
    if (watched[0].revents)
        relay_output(relay);
    if (watched[1].revents)
        take_order(relay);
    if (watched[2].revents && relay->ui)
        on_ui_end(relay);
    if (watched[3].revents)
        relay_input(relay);
    hang_up_when_done(relay);
}

static void on_interrupt(int signal)
{
    (void)signal;
    was_interrupted = true;
}

void terminal_relay_run(const struct terminal_relay_setup *setup)
{
    struct relay relay = {.fds = *setup, .ui_alive = -1};
    /* What is sent to the whole job is meant for the program. */
    for (size_t i = 0; i < COUNT_OF(group_signals); i++)
        signal(group_signals[i], SIG_IGN);
    signal(SIGINT, on_interrupt);
    signal(SIGCHLD, SIG_DFL);
    /* A stream that the user redirected must end when the program closes it. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(setup->terminal, stream);
    tcgetattr(setup->terminal, &relay.modes);
    fcntl(setup->master, F_SETFL, O_NONBLOCK);
    while (relay.fds.channel >= 0 || relay.fds.master >= 0)
        step(&relay);
    _exit(STATUS_OK);
}
