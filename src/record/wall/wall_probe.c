#include "record/wall/wall_probe.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/pidfd.h"
#include "base/text.h"
#include "record/remote/remote_process.h"

/* The kernel's flags for threads that it makes inside a process, and that never run the program's code. */
enum {
    PF_IO_WORKER = 0x10,     /* of io_uring */
    PF_USER_WORKER = 0x4000, /* of io_uring and of vhost, since Linux 6.4 */
};

int schedule_open(pid_t pid, pid_t tid)
{
    CLEANUP(free) char *path = xformat("/proc/%d/task/%d/schedstat", pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool schedule_read(int fd, struct schedule *schedule)
{
    char text[96];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);
    if (length <= 0)
        return false;
    text[length] = '\0';
    char *rest = text;
    schedule->cpu = strtoll(rest, &rest, 10);
    schedule->delay = strtoll(rest, &rest, 10);
    schedule->turns = strtoll(rest, &rest, 10);
    return true;
}

/* The file holds "running", "-1 SP PC" or "NUMBER ARGUMENT... SP PC". */
enum probe_result probe_call(pid_t pid, pid_t tid, struct blocked_call *call)
{
    char text[256];
    if (!remote_read_text(text, sizeof text, "/proc/%d/task/%d/syscall", pid, tid))
        return errno == ESRCH ? PROBE_GONE : PROBE_FORBIDDEN;
    if (text_starts_with(text, "running"))
        return PROBE_RUNNING;

    char *rest = text;
    *call = (struct blocked_call){.number = strtol(rest, &rest, 10)};
    for (int i = 0; call->number != NO_SYSCALL && i < SYSCALL_ARGUMENT_COUNT; i++)
        call->arguments[i] = strtoull(rest, &rest, 16);
    call->sp = strtoull(rest, &rest, 16);
    call->pc = strtoull(rest, &rest, 16);
    if (call->sp)
        return PROBE_BLOCKED;
    /* A thread has no stack pointer when it is exiting, or if it belongs to the kernel. */
    struct process_stat thread;
    return process_stat_read(tid, &thread) && thread.flags & (PF_IO_WORKER | PF_USER_WORKER) ? PROBE_KERNEL_WORKER
                                                                                             : PROBE_GONE;
}

char probe_state_letter(pid_t tid)
{
    struct process_stat thread;
    return process_stat_read(tid, &thread) ? thread.state : '\0';
}

int64_t probe_birth(pid_t tid)
{
    struct process_stat thread;
    int64_t now = clock_monotonic_ns();
    if (!process_stat_read(tid, &thread))
        return now;
    int64_t tick = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
    return now - clock_read_ns(CLOCK_BOOTTIME) + (int64_t)thread.start_ticks * tick + tick / 2;
}

/* Inside a container the cgroup's own path may not exist, while the root of the hierarchy is the container's cgroup. */
static void add_hierarchy(struct quotas *quotas, const char *root, char *path)
{
    if (text_equal(path, "/"))
        *path = '\0';
    for (char *slash = path + strlen(path); slash; slash = strrchr(path, '/')) {
        *slash = '\0';
        CLEANUP(free) char *file = xformat("%s%s/cpu.stat", root, path);
        if (access(file, R_OK) == 0)
            VEC_PUSH(&quotas->statistics, TAKE(file));
    }
}

void quotas_init(struct quotas *quotas, pid_t pid)
{
    *quotas = (struct quotas){0};
    char text[4096];
    remote_read_text(text, sizeof text, "/proc/%d/cgroup", pid);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (*controllers == '\0')
            add_hierarchy(quotas, "/sys/fs/cgroup", line);
        else if (text_equal(controllers, "cpu") || text_starts_with(controllers, "cpu,"))
            add_hierarchy(quotas, "/sys/fs/cgroup/cpu", line);
    }
    quotas_read_throttled(quotas);
}

void quotas_deinit(struct quotas *quotas)
{
    VEC_FOREACH (path, &quotas->statistics)
        free(*path);
    vec_deinit(&quotas->statistics);
}

static int64_t number_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}

int64_t quotas_read_throttled(struct quotas *quotas)
{
    int64_t before = quotas->throttled;
    quotas->throttled = 0;
    VEC_FOREACH (path, &quotas->statistics) {
        char text[1024];
        remote_read_text(text, sizeof text, "%s", *path);
        quotas->throttled +=
            number_after(text, "\nthrottled_usec ") * NS_PER_US + number_after(text, "\nthrottled_time ");
    }
    return MAX(quotas->throttled - before, 0);
}
