#include "record/launch/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "record/encode.h"
#include "record/launch/descendants.h"
#include "record/launch/launch.h"
#include "record/perf/perf_ring.h"

#define KILL_AFTER (2 * NS_PER_SECOND) /* from TERM to KILL, after a timeout */
#define LINGER_POLL (20 * NS_PER_MS)
#define FAMILY_POLL (100 * NS_PER_MS)

enum {
    SIGNALLED_STATUS = 128
};

struct supervisor {
    const struct record_settings *settings;
    struct program program;
    struct launch launch;
    struct recorder *recorder;

    sigset_t original_mask;
    int signals;
    struct buffer token; /* the secret part of the invitation, as it reads in the program's environment */
    struct descendants descendants;
    struct watch *timeout;
    uint64_t ended; /* This is when the program ended, or 0 while it runs. */
    int wait_status;
    bool is_outside, was_told_to_stop, was_asked_to_end, timed_out, is_done;
};

/* ---- The end ---- */

static void stop_waiting(struct supervisor *supervisor, size_t left)
{
    struct store_notice notice = {"children-left-running", NULL,
                                  "record them to their end with --wait-children forever", false, left};
    if (left && !supervisor->is_done)
        recorder_notice(supervisor->recorder, NULL, &notice,
                        "descendants of the program were still running when the recording ended");
    supervisor->is_done = true;
}

static size_t count_descendants(struct supervisor *supervisor)
{
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0)
        return 0; /* orphans come to this process, so without a child there is no descendant */
    CLEANUP(vec_deinit) descendant_vec list = descendants_list(&supervisor->descendants);
    /* Without /proc, only those that are recorded can be counted. */
    return list.count ? list.count : recorder_live_images(supervisor->recorder);
}

static void check_done(void *context)
{
    struct supervisor *supervisor = context;
    const struct record_settings *settings = supervisor->settings;
    if (!supervisor->ended || supervisor->is_done)
        return;
    bool waits = supervisor->timed_out || (settings->follow && recorder_is_recording(supervisor->recorder));
    uint64_t patience = supervisor->timed_out ? 2 * KILL_AFTER : settings->wait_children;
    size_t left = waits ? count_descendants(supervisor) : 0;
    if (!left || recorder_now() - supervisor->ended >= patience)
        stop_waiting(supervisor, left);
}

static void on_timeout(void *context)
{
    struct supervisor *supervisor = context;
    int signal = supervisor->timed_out ? SIGKILL : SIGTERM;
    if (supervisor->ended && !supervisor->timed_out) {
        stop_waiting(supervisor, count_descendants(supervisor)); /* the program itself was in time */
        return;
    }
    supervisor->timed_out = true;
    watch_set_period(supervisor->timeout, KILL_AFTER);
    CLEANUP(vec_deinit) descendant_vec list = descendants_list(&supervisor->descendants);
    /* A parent goes first, so that it does not see its children die and carry on with the next. A stopped process acts
     * on SIGTERM only once it is continued. */
    if (!supervisor->ended && pidfd_signal_child(supervisor->launch.pid, signal))
        pidfd_signal_child(supervisor->launch.pid, SIGCONT);
    VEC_FOREACH (process, &list) {
        if ((supervisor->ended || process->pid != supervisor->launch.pid) && pidfd_signal(process, signal) &&
            process->state == 'T')
            pidfd_signal(process, SIGCONT);
    }
}

/* Notes who is below the program now, so that each is still known for the program's once it has become an orphan. */
static void remember_descendants(void *context)
{
    struct supervisor *supervisor = context;
    descendant_vec list = descendants_list(&supervisor->descendants);
    vec_deinit(&list);
}

/* ---- Signals and children ---- */

static bool is_stop_signal(int signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool is_in_foreground(void)
{
    CLEANUP(close) int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Stops this process with a signal that it keeps blocked, and returns once it is continued.
 *
 * The signal has to be unblocked to take effect. If it were still unblocked when the process goes on, a second Ctrl-Z
 * could stop sonde before the program has stopped, and the program would then read what is typed for the shell. So a
 * real-time signal is made to wait behind it. The kernel delivers that one as soon as the process is continued, ahead
 * of any signal from outside, and its handler blocks everything again. */
static void stop_self(int signal)
{
    struct sigaction block_all = {.sa_handler = do_nothing}, earlier;
    sigfillset(&block_all.sa_mask);
    sigset_t all_but_these = block_all.sa_mask;
    sigdelset(&all_but_these, signal);
    sigdelset(&all_but_these, SIGRTMIN);
    sigaction(SIGRTMIN, &block_all, &earlier);
    bool has_backstop = raise(SIGRTMIN) == 0; /* it counts against `ulimit -i` */
    raise(signal);
    pselect(0, NULL, NULL, NULL, has_backstop ? NULL : &(struct timespec){0}, &all_but_these);
    sigaction(SIGRTMIN, &earlier, NULL);
}

/* The shell watches this process, so it must stop when the job does. A program that is stopped on its own, as by a
 * debugger, will also be continued on its own: stopping with it would be for ever. */
static void stop_with_program(struct supervisor *supervisor, int signal)
{
    if (!supervisor->was_told_to_stop && !(is_stop_signal(signal) && is_in_foreground()))
        return;
    supervisor->was_told_to_stop = false;
    stop_self(signal);
}

static void reap_child(struct supervisor *supervisor, pid_t pid, int wait_status)
{
    bool is_recorded = recorder_process_ended(supervisor->recorder, pid, wait_status);
    bool is_of_program = descendants_include_child(&supervisor->descendants, pid);
    struct rusage usage = {0};
    wait4(pid, NULL, 0, &usage);
    if (!is_of_program)
        return;
    recorder_add_reaped_time(supervisor->recorder,
                             (uint64_t)(usage.ru_utime.tv_sec * NS_PER_SECOND + usage.ru_utime.tv_usec * NS_PER_US));
    recorder_add_reaped_faults(supervisor->recorder, (uint64_t)(usage.ru_minflt + usage.ru_majflt));
    bool was_killed_by_request = WIFSIGNALED(wait_status) && (supervisor->timed_out || supervisor->was_asked_to_end);
    if (!is_recorded && pid != supervisor->launch.pid && !was_killed_by_request)
        recorder_report_unrecorded_orphan(supervisor->recorder, wait_status);
}

static void reap(struct supervisor *supervisor)
{
    for (siginfo_t child = {0}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid;
         child.si_pid = 0) {
        int status = child.si_code == CLD_EXITED ? W_EXITCODE(child.si_status, 0) : W_EXITCODE(0, child.si_status);
        reap_child(supervisor, child.si_pid, status);
        map_remove(&supervisor->descendants.others, (uint64_t)child.si_pid);
        if (child.si_pid == supervisor->launch.pid && !supervisor->ended) {
            supervisor->ended = recorder_now();
            supervisor->wait_status = status;
            recorder_watch_timer(supervisor->recorder, LINGER_POLL, check_done, supervisor);
        }
    }
    siginfo_t stopped = {0};
    if (!supervisor->ended && waitid(P_PID, (id_t)supervisor->launch.pid, &stopped, WSTOPPED | WNOHANG) == 0 &&
        stopped.si_pid)
        stop_with_program(supervisor, stopped.si_status);
    check_done(supervisor);
}

static bool is_descendant(struct supervisor *supervisor, pid_t pid)
{
    remember_descendants(supervisor);
    return pid == supervisor->launch.pid || map_find(&supervisor->descendants.seen, (uint64_t)pid);
}

/* Whether the program has been continued, and perhaps stopped again, since its last stop was seen. */
static bool has_moved_on(const struct supervisor *supervisor)
{
    siginfo_t change = {0};
    waitid(P_PID, (id_t)supervisor->launch.pid, &change, WCONTINUED | WSTOPPED | WNOHANG | WNOWAIT);
    return change.si_pid;
}

/* The terminal signals the whole process group, as does a program that signals its own: the program has those already.
 * A hangup is the exception, since it goes to the session's leader alone. */
static bool needs_forwarding(struct supervisor *supervisor, const struct signalfd_siginfo *signal)
{
    pid_t sender = (pid_t)signal->ssi_pid;
    if (signal->ssi_signo == SIGCONT && has_moved_on(supervisor))
        return false; /* The shell has continued the whole job, and a second SIGCONT could undo the next Ctrl-Z. */
    if (signal->ssi_code == SI_KERNEL)
        return (signal->ssi_signo == SIGHUP && getsid(0) == getpid()) || signal->ssi_signo == SIGALRM;
    return sender != getpid() && (sender == 0 || !is_descendant(supervisor, sender));
}

static void take_signal(struct supervisor *supervisor, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    if (number == SIGCHLD)
        return;
    bool asks_to_end = number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
    supervisor->was_asked_to_end |= asks_to_end;
    if (is_stop_signal(number) || number == SIGCONT)
        supervisor->was_told_to_stop = number != SIGCONT;
    if (!supervisor->ended && needs_forwarding(supervisor, signal))
        pidfd_signal_child(supervisor->launch.pid, number);
    else if (supervisor->ended && is_stop_signal(number))
        stop_with_program(supervisor, number);
    else if (supervisor->ended && asks_to_end)
        stop_waiting(supervisor, count_descendants(supervisor));
}

static void on_signals(void *context)
{
    struct supervisor *supervisor = context;
    for (struct signalfd_siginfo signal; read(supervisor->signals, &signal, sizeof signal) == sizeof signal;)
        take_signal(supervisor, &signal);
    reap(supervisor);
}

/* ---- Starting ---- */

/* Sonde catches every signal but the faults, which must still kill it if it is broken. */
static void fill_caught_signals(sigset_t *set)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigfillset(set);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(set, faults[i]);
}

static struct error *check_program(struct supervisor *supervisor)
{
    const struct record_settings *settings = supervisor->settings;
    const struct region_settings *runtime = &settings->runtime;
    enum program_kind kind = supervisor->program.kind;
    CLEANUP(error_free) struct error *objection = program_objection(&supervisor->program);
    /* With --only, a static program may just launch the one that matters. */
    if (!objection || (kind == PROGRAM_STATIC && settings->only))
        return NULL;
    supervisor->is_outside = (kind == PROGRAM_STATIC || kind == PROGRAM_MUSL) &&
                             (runtime->heap_interval == REGION_HEAP_OFF || settings->heap_is_optional) &&
                             !runtime->trace.mode;
    return supervisor->is_outside ? NULL : TAKE(objection);
}

static struct error *watch_signals(struct supervisor *supervisor, const sigset_t *caught)
{
    signal(SIGCHLD, SIG_DFL); /* if it was ignored, the kernel would discard the program's status */
    supervisor->signals = signalfd(-1, caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (supervisor->signals < 0 ||
        !recorder_watch_fd(supervisor->recorder, supervisor->signals, on_signals, supervisor))
        return error_errno(STATUS_FAILED, "cannot watch for signals");
    return NULL;
}

static struct error *start(struct supervisor *supervisor, char *const *command)
{
    const struct record_settings *settings = supervisor->settings;
    TRY(program_init(&supervisor->program, command[0]));
    TRY(check_program(supervisor));
    descendants_init(&supervisor->descendants);
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);

    sigset_t caught;
    fill_caught_signals(&caught);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    TRY(launch_fork(&supervisor->launch, &supervisor->program, command, settings, &supervisor->original_mask));
    struct record_subject subject = {supervisor->launch.pid, supervisor->program.path, command, supervisor->is_outside};
    TRY(recorder_create(settings, &subject, &supervisor->recorder));
    TRY(watch_signals(supervisor, &caught));
    struct region_invitation invitation;
    TRY(recorder_listen(supervisor->recorder, &invitation));
    buffer_put_hex(&supervisor->token, invitation.token, sizeof invitation.token);
    supervisor->descendants.program = subject.pid;
    supervisor->descendants.recorder = supervisor->recorder;
    supervisor->descendants.invitation = supervisor->token.data;
    struct image *image = NULL;
    if (supervisor->is_outside)
        TRY(recorder_add_process(supervisor->recorder, subject.pid, -1, &image));
    if (image && !image_is_sampled_outside(image) && !settings->wall_hz && !settings->events.count)
        return error_with_status(
            error_wrap(perf_explain_refusal(subject.pid), "cannot sample %s from outside", subject.name),
            STATUS_FAILED);
    if (image && settings->runtime.heap_interval != REGION_HEAP_OFF)
        recorder_notice(supervisor->recorder, image, &(struct store_notice){"no-runtime", "heap"},
                        "allocations were not recorded: %s cannot load Sonde's runtime", image_name(image));
    TRY(launch_release(&supervisor->launch, &invitation));

    recorder_begin(supervisor->recorder);
    if (recorder_helper(supervisor->recorder))
        map_put(&supervisor->descendants.others, (uint64_t)recorder_helper(supervisor->recorder), 1);
    if (settings->timeout)
        supervisor->timeout = recorder_watch_timer(supervisor->recorder, settings->timeout, on_timeout, supervisor);
    if (settings->timeout && supervisor->descendants.adopts_others)
        recorder_watch_timer(supervisor->recorder, FAMILY_POLL, remember_descendants, supervisor);
    return NULL;
}

struct error *supervisor_create(const struct record_settings *settings, char *const *command, struct supervisor **out)
{
    struct supervisor *supervisor = xmalloc(sizeof *supervisor);
    *supervisor = (struct supervisor){.settings = settings, .signals = -1, .launch.channel = -1};
    sigprocmask(SIG_BLOCK, NULL, &supervisor->original_mask);
    struct error *error = start(supervisor, command);
    if (error)
        supervisor_destroy(supervisor);
    else
        *out = supervisor;
    return error;
}

void supervisor_destroy(struct supervisor *supervisor)
{
    launch_abandon(&supervisor->launch);
    recorder_destroy(supervisor->recorder);
    if (supervisor->signals >= 0)
        close(supervisor->signals);
    descendants_deinit(&supervisor->descendants);
    buffer_deinit(&supervisor->token);
    program_deinit(&supervisor->program);
    free(supervisor);
}

void supervisor_release_signals(const struct supervisor *supervisor)
{
    /* What is pending was meant for the program, or came of a failed write. */
    for (struct signalfd_siginfo stale; read(supervisor->signals, &stale, sizeof stale) == sizeof stale;)
        continue;
    sigset_t mask = supervisor->original_mask;
    sigaddset(&mask, SIGPIPE); /* a closed stderr must not change the exit status */
    sigaddset(&mask, SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

struct recorder *supervisor_recorder(struct supervisor *supervisor)
{
    return supervisor->recorder;
}

bool supervisor_is_done(const struct supervisor *supervisor)
{
    return supervisor->is_done;
}

bool supervisor_is_lingering(const struct supervisor *supervisor)
{
    return supervisor->ended && !supervisor->is_done;
}

bool supervisor_timed_out(const struct supervisor *supervisor)
{
    return supervisor->timed_out;
}

bool supervisor_was_asked_to_end(const struct supervisor *supervisor)
{
    return supervisor->was_asked_to_end;
}

int supervisor_exit_status(const struct supervisor *supervisor)
{
    if (supervisor->timed_out)
        return STATUS_TIMED_OUT;
    int status = supervisor->wait_status;
    return WIFSIGNALED(status) ? SIGNALLED_STATUS + WTERMSIG(status) : WEXITSTATUS(status);
}
