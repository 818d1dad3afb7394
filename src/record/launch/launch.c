#include "record/launch/launch.h"

#include <ctype.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/installation.h"
#include "record/encode.h"

static const char *parse_cpu(const char *text, unsigned long *cpu)
{
    char *end;
    text += strspn(text, " ");
    *cpu = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) ? end + strspn(end, " ") : NULL;
}

struct error *cpu_list_parse(const char *list, cpu_set_t *out)
{
    cpu_set_t allowed;
    CPU_ZERO(out);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return error_errno(STATUS_FAILED, "cannot tell which CPUs may be used");
    for (const char *at = list;; at++) {
        unsigned long first, last;
        at = parse_cpu(at, &first);
        last = first;
        if (at && *at == '-')
            at = parse_cpu(at + 1, &last);
        if (!at || last < first || (*at && *at != ','))
            return error_hint(error_new(STATUS_USAGE, "'%s' is not a list of CPUs", list),
                              "Write it like 2, 0,1 or 0-3,8.");
        for (unsigned long cpu = first; cpu <= last; cpu++) {
            if (cpu >= CPU_SETSIZE || !CPU_ISSET(cpu, &allowed))
                return error_hint(error_new(STATUS_USAGE, "CPU %lu is not available here", cpu),
                                  "`grep Cpus_allowed_list /proc/self/status` lists those that are.");
            CPU_SET(cpu, out);
        }
        if (!*at)
            return NULL;
    }
}

/* Gives the child these CPUs, and keeps the recorder off them if that leaves it any. */
static struct error *pin(pid_t child, const char *list)
{
    cpu_set_t chosen, others;
    TRY(cpu_list_parse(list, &chosen));
    if (sched_setaffinity(child, sizeof chosen, &chosen) != 0 || sched_getaffinity(0, sizeof others, &others) != 0)
        return error_errno(STATUS_FAILED, "cannot pin the program to CPUs %s", list);
    CPU_XOR(&others, &others, &chosen);
    if (CPU_COUNT(&others))
        sched_setaffinity(0, sizeof others, &others);
    return NULL;
}

static void prepend(const char *variable, const char *value)
{
    const char *rest = getenv(variable);
    CLEANUP(free) char *joined = rest && *rest ? xformat("%s:%s", value, rest) : xstrdup(value);
    setenv(variable, joined, 1);
}

static void invite(const struct program *program, const struct record_settings *settings,
                   const struct runtime_location *runtime, const struct region_invitation *invitation)
{
    CLEANUP(buffer_deinit) struct buffer hex = {0};
    buffer_put_hex(&hex, invitation, sizeof *invitation);
    setenv(REGION_INVITATION_VARIABLE, hex.data, 1);
    if (settings->only)
        setenv(REGION_ONLY_VARIABLE, settings->only, 1);
    else
        unsetenv(REGION_ONLY_VARIABLE);
    if (runtime->search_directory)
        prepend("LD_LIBRARY_PATH", runtime->search_directory);
    prepend("LD_PRELOAD", runtime->search_directory ? RUNTIME_SONAME : runtime->library);
    /* Before version 2.76, GLib otherwise keeps small objects in pools, where a scan finds them all reachable. */
    if (settings->runtime.leaks || settings->runtime.retainers)
        setenv("G_SLICE", "always-malloc", 0);
    if (program->needs_asan) /* AddressSanitizer otherwise refuses to start behind a preloaded library. */
        prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

/* A program that is not for glibc on this CPU would fail to load the runtime, and say so or die. */
static bool tolerates_runtime(const struct program *program)
{
    return program->kind != PROGRAM_MUSL && program->kind != PROGRAM_FOREIGN;
}

struct error *launch_fork(struct launch *launch, const struct program *program, char *const *command,
                          const struct record_settings *settings, const sigset_t *mask)
{
    *launch = (struct launch){.channel = -1, .path = program->path};
    CLEANUP(runtime_location_deinit) struct runtime_location runtime = {0};
    TRY(runtime_location_init(&runtime));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(STATUS_FAILED, "cannot start %s", program->path);
    CLEANUP(close) int ours = ends[0];
    CLEANUP(close) int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(STATUS_FAILED, "cannot start %s", program->path);
    if (pid == 0) {
        close(ours);
        struct region_invitation invitation;
        if (recv(theirs, &invitation, sizeof invitation, 0) != sizeof invitation)
            _exit(STATUS_RUN_FAILED);
        if (tolerates_runtime(program))
            invite(program, settings, &runtime, &invitation);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(program->path, command); /* This also hands a script without #! to the shell. */
        int cause = errno;
        send(theirs, &cause, sizeof cause, MSG_NOSIGNAL);
        _exit(STATUS_CANNOT_EXECUTE);
    }
    launch->pid = pid;
    launch->channel = TAKE_FD(ours);
    return settings->pin ? pin(pid, settings->pin) : NULL;
}

struct error *launch_release(struct launch *launch, const struct region_invitation *invitation)
{
    int cause = 0;
    if (send(launch->channel, invitation, sizeof *invitation, MSG_NOSIGNAL) < 0)
        return error_errno(STATUS_FAILED, "cannot start %s", launch->path);
    if (TEMP_FAILURE_RETRY(recv(launch->channel, &cause, sizeof cause, 0)) == sizeof cause) {
        errno = cause;
        return error_errno(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE, "cannot run %s", launch->path);
    }
    close(TAKE_FD(launch->channel));
    return NULL;
}

void launch_abandon(struct launch *launch)
{
    if (launch->channel < 0)
        return;
    close(TAKE_FD(launch->channel));
    waitpid(launch->pid, NULL, 0);
}
