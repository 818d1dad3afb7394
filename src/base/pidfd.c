#include "base/pidfd.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/files.h"

bool process_stat_read(pid_t pid, struct process_stat *out)
{
    /* /proc/PID/stat would add up the figures of all threads, which is slow when there are many. */
    CLEANUP(free) char *path = xformat("/proc/%d/task/%d/stat", (int)pid, (int)pid);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    error_free(file_read(path, PIPE_BUF, &text));
    *out = (struct process_stat){.pid = pid};
    /* The second field is the name, which is in brackets and may hold any character. */
    const char *after_name = strrchr(buffer_text(&text), ')');
    return after_name && sscanf(after_name, /* NOLINT(cert-err34-c): the kernel wrote these numbers */
                                ") %c %d %*s %*s %*s %*s %" SCNu32 " %*s %" SCNu64
                                " %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64,
                                &out->state, &out->parent, &out->flags, &out->child_faults, &out->start_ticks) == 5;
}

static bool is_same_process(const struct process_stat *process)
{
    struct process_stat now;
    return process_stat_read(process->pid, &now) && now.start_ticks == process->start_ticks;
}

static bool is_unreaped_child(const struct process_stat *process)
{
    siginfo_t unused;
    return waitid(P_PID, (id_t)process->pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static bool signal_if(bool (*is_meant)(const struct process_stat *), const struct process_stat *process, int signal)
{
    CLEANUP(close) int pidfd = (int)syscall(SYS_pidfd_open, process->pid, 0);
    if (!is_meant(process))
        return false;
    if (pidfd < 0)
        return kill(process->pid, signal) == 0;
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) == 0;
}

bool pidfd_signal(const struct process_stat *process, int signal)
{
    return signal_if(is_same_process, process, signal);
}

bool pidfd_signal_child(pid_t child, int signal)
{
    return signal_if(is_unreaped_child, &(struct process_stat){.pid = child}, signal);
}
