#include "cli/live/live_view.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "cli/live/terminal_relay.h"
#include "tui/tui.h"

enum {
    STREAMS = 3
};

struct live_view {
    int channel;
    int originals[STREAMS]; /* the standard streams that were diverted; else -1 */
    bool has_program;
    struct watch *watch;
};

static const struct option_spec specs[] = {
    {"live", 0, OPTION_FLAG, NULL, "Watch the profile in the terminal UI as it is recorded"},
    {0},
};
const struct option_group live_options = {"Record options", specs};

static bool is_same_terminal(int stream, int terminal)
{
    struct stat ours, theirs;
    return isatty(stream) && fstat(stream, &ours) == 0 && fstat(terminal, &theirs) == 0 &&
           ours.st_rdev == theirs.st_rdev;
}

static struct error *open_terminal(int *out)
{
    TRY(error_wrap(tui_open_terminal(isatty(STDOUT_FILENO) ? STDOUT_FILENO : STDERR_FILENO, out), "--live"));
    pid_t foreground = tcgetpgrp(*out);
    if (foreground > 0 && foreground != getpgrp())
        return error_hint(error_new(STATUS_FAILED, "--live cannot run in the background"),
                          "Leave it out, and follow the recording with `sonde view`.");
    return NULL;
}

/* The program sees a terminal like the user's, so it buffers and colours as it would. Its bytes pass unchanged. */
static struct error *open_stand_in(struct terminal_relay_setup *setup, int *slave)
{
    struct termios modes;
    struct winsize size = {0};
    ioctl(setup->terminal, TIOCGWINSZ, &size);
    bool has_modes = tcgetattr(setup->terminal, &modes) == 0;
    modes.c_oflag &= ~(tcflag_t)OPOST;
    if (!has_modes || openpty(&setup->master, slave, NULL, &modes, &size) != 0)
        return error_errno(STATUS_FAILED, "--live: cannot make a terminal for the program's output");
    const char *folder = getenv("TMPDIR");
    setup->spool = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR, 0600);
    if (setup->spool < 0)
        setup->spool = memfd_create("sonde-output", 0);
    return setup->spool < 0 ? error_errno(STATUS_FAILED, "--live: cannot make a file for the program's output") : NULL;
}

static void setup_deinit(struct terminal_relay_setup *setup)
{
    const int fds[] = {setup->channel, setup->terminal, setup->master, setup->spool};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close_cleanup(&fds[i]);
}
DEFINE_DEINIT(setup_deinit, struct terminal_relay_setup)

struct error *live_view_open(const struct invocation *invocation, enum record_mode mode, struct live_view **out)
{
    if (!option_given(invocation, "live"))
        return NULL;
    CLEANUP(setup_deinit) struct terminal_relay_setup setup = {-1, -1, -1, -1, .has_program = mode == RECORD_RUN};
    CLEANUP(close) int slave = -1;
    TRY(open_terminal(&setup.terminal));
    TRY(open_stand_in(&setup, &slave));
    setup.has_input = setup.has_program && is_same_terminal(STDIN_FILENO, setup.terminal);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(STATUS_FAILED, "cannot start the terminal UI");
    CLEANUP(close) int channel = ends[0];
    setup.channel = ends[1];
    pid_t relay = fork();
    if (relay < 0)
        return error_errno(STATUS_FAILED, "cannot start the terminal UI");
    if (relay == 0) {
        close(channel);
        close(slave);
        terminal_relay_run(&setup);
    }

    struct live_view *view = *out = xmalloc(sizeof *view);
    *view = (struct live_view){.channel = TAKE_FD(channel), .has_program = setup.has_program};
    for (int stream = 0; stream < STREAMS; stream++) {
        view->originals[stream] =
            is_same_terminal(stream, setup.terminal) ? fcntl(stream, F_DUPFD_CLOEXEC, STREAMS) : -1;
        if (view->originals[stream] >= 0)
            dup2(slave, stream);
    }
    return NULL;
}

static void give_order(const struct live_view *view, const struct live_order *order)
{
    send(view->channel, order, sizeof *order, MSG_NOSIGNAL);
}

static void on_quit(void *context)
{
    struct live_view *view = context;
    watch_cancel(TAKE(view->watch));
    kill(getpid(), SIGINT);
}

/* The recording cannot say yet what it has, so the settings do. */
static enum metric first_metric(const struct record_settings *settings)
{
    if (settings->runtime.cpu_hz)
        return METRIC_CPU;
    if (settings->runtime.heap_interval != REGION_HEAP_OFF)
        return METRIC_LIVE;
    return settings->runtime.trace.mode ? METRIC_SELF_TIME : METRIC_WALL;
}

void live_view_begin(struct live_view *view, struct recorder *recorder)
{
    if (!view)
        return;
    struct live_order order = {LIVE_SHOW, first_metric(recorder_settings(recorder))};
    snprintf(order.path, sizeof order.path, "%s", recorder_path(recorder));
    give_order(view, &order);
    if (!view->has_program)
        view->watch = recorder_watch_fd(recorder, view->channel, on_quit, view);
}

/* A signal that would end sonde closes the view instead, so that sonde never ends with the terminal taken. */
static void wait_for_relay(const struct live_view *view)
{
    static const int endings[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    sigset_t caught, before;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaddset(&caught, endings[i]);
    pthread_sigmask(SIG_BLOCK, &caught, &before);
    CLEANUP(close) int signals = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    for (struct pollfd watched[] = {{view->channel, POLLIN}, {signals, POLLIN}}; !watched[0].revents;) {
        poll(watched, COUNT_OF(watched), -1);
        for (struct signalfd_siginfo signal; read(signals, &signal, sizeof signal) == sizeof signal;)
            give_order(view, &(struct live_order){LIVE_END_NOW});
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void live_view_close(struct live_view *view, bool at_once)
{
    if (!view)
        return;
    for (int stream = 0; stream < STREAMS; stream++) {
        if (view->originals[stream] >= 0) {
            dup2(view->originals[stream], stream);
            close(view->originals[stream]);
        }
    }
    give_order(view, &(struct live_order){at_once ? LIVE_END_NOW : LIVE_END_WHEN_QUIT});
    wait_for_relay(view);
    close(view->channel);
    free(view);
}
