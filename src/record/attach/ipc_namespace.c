#include "record/attach/ipc_namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define OWN_NAMESPACE "/proc/thread-self/ns/ipc"

static char *namespace_path(pid_t pid)
{
    return xformat("/proc/%d/ns/ipc", (int)pid);
}

bool ipc_namespace_differs(pid_t pid)
{
    CLEANUP(free) char *path = namespace_path(pid);
    struct stat own, other;
    return stat(OWN_NAMESPACE, &own) == 0 && stat(path, &other) == 0 && own.st_ino != other.st_ino;
}

/* The status is asked for while attached, when the id cannot pass to another segment. */
static void *attach_here(int shmid, struct shmid_ds *status)
{
    void *base = shmat(shmid, NULL, 0);
    if ((intptr_t)base == -1)
        return NULL;
    if (shmctl(shmid, IPC_STAT, status) == 0)
        return base;
    shmdt(base);
    return NULL;
}

void *ipc_namespace_attach(pid_t pid, int shmid, struct shmid_ds *status)
{
    if (!ipc_namespace_differs(pid))
        return attach_here(shmid, status);
    CLEANUP(free) char *path = namespace_path(pid);
    CLEANUP(close) int own = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    CLEANUP(close) int other = open(path, O_RDONLY | O_CLOEXEC);
    if (own < 0 || other < 0 || setns(other, CLONE_NEWIPC) != 0)
        return NULL;
    void *base = attach_here(shmid, status);
    int cause = errno;
    setns(own, CLONE_NEWIPC); /* if that is refused, the next call finds out where the thread is */
    errno = cause;
    return base;
}

/* No segment has a negative id, so the attempt fails either way, but for that reason only once it is inside. */
bool ipc_namespace_may_be_entered(pid_t pid)
{
    return !ipc_namespace_attach(pid, -1, NULL) && errno != EPERM && errno != EACCES;
}
