/* Reads what the kernel tells about a thread, without disturbing the thread. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "record/remote/remote_arch.h"

/* The scheduler's running totals. `cpu` lags by up to a tick, and `delay` grows only when the thread gets a CPU. */
struct schedule {
    int64_t cpu, delay, turns;
};

/* Opens the thread's schedstat file. Returns -1 if the thread has gone. */
int schedule_open(pid_t pid, pid_t tid);
bool schedule_read(int fd, struct schedule *schedule);

enum {
    NO_SYSCALL = -1
};

struct blocked_call {
    long number; /* NO_SYSCALL in a page fault, or when stopped */
    uint64_t arguments[SYSCALL_ARGUMENT_COUNT];
    uint64_t sp, pc;
};

enum probe_result {
    PROBE_RUNNING, /* It is running, or ready to run. */
    PROBE_BLOCKED,
    PROBE_KERNEL_WORKER, /* a blocked thread that the kernel made, as for io_uring; it has no stack to read */
    PROBE_GONE,
    PROBE_FORBIDDEN,
};

enum probe_result probe_call(pid_t pid, pid_t tid, struct blocked_call *call);

/* Returns the letter that ps shows for the thread's state, which needs no permission, or 0 if the thread has gone. */
char probe_state_letter(pid_t tid);

/* Returns when the thread started, on the monotonic clock, to about 5 ms. */
int64_t probe_birth(pid_t tid);

/* The CPU quotas that a process is under. */
struct quotas {
    VEC(char *) statistics; /* the cpu.stat of its cgroup and of each one above */
    int64_t throttled;
};

void quotas_init(struct quotas *quotas, pid_t pid);
void quotas_deinit(struct quotas *quotas);

/* Returns how long the quotas have held their cgroups back since the last call. */
int64_t quotas_read_throttled(struct quotas *quotas);
