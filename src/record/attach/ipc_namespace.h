/* Reaching the SysV segments of a process in another IPC namespace. Only the calling thread moves. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether the process is known to be in another IPC namespace than the calling thread. */
bool ipc_namespace_differs(pid_t pid);

/* Whether the calling thread is in the process's IPC namespace, or can get there. */
bool ipc_namespace_may_be_entered(pid_t pid);

/* Like shmat() and shmctl(IPC_STAT), in the namespace of `pid`. NULL, with errno, on failure; EPERM if the namespace
 * may not be entered. A pid in `status` is of the caller's PID namespace. */
struct shmid_ds;
void *ipc_namespace_attach(pid_t pid, int shmid, struct shmid_ds *status);
