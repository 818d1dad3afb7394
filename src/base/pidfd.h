/* Sends signals so that they cannot reach the wrong process.
 *
 * Once a process has been reaped, its pid may be given to another. A pidfd stands for one process for good. So these
 * functions open a pidfd first, then check that the pid still belongs to the process that is meant, and then send the
 * signal through the pidfd. Where pidfd_open() is missing or forbidden, they make the same check and call kill(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Some fields of /proc/PID/stat. The pid and the start time together identify a process. */
struct process_stat {
    pid_t pid, parent;
    char state;            /* the letter that ps shows */
    uint32_t flags;        /* the kernel's PF_ flags */
    uint64_t child_faults; /* minor page faults of the children that it has waited for */
    uint64_t start_ticks;  /* since boot */
};

/* `pid` may also be the id of a thread. Returns false if it has gone, or if there is no /proc. */
bool process_stat_read(pid_t pid, struct process_stat *out);

/* Both return false if the process has been reaped. The second takes a child of the caller, and needs no /proc. */
bool pidfd_signal(const struct process_stat *process, int signal);
bool pidfd_signal_child(pid_t child, int signal);
