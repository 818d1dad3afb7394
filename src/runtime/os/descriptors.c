#include "runtime/os/descriptors.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/stat.h>

#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/signal_mask.h"

enum {
    HELPER_STACK_SIZE = 64 * 1024,
    LINKS_WITH_ONE_THREAD = 3, /* of /proc/self/task */
    UNSHARE_TABLE = 2,         /* CLOSE_RANGE_UNSHARE */
};

/* These are the flags of pthread_create(), which a seccomp filter that allows threads will let through. */
#define THREAD_FLAGS                                                                                   \
    (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS | \
     CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

struct helper {
    _Alignas(16) char stack[HELPER_STACK_SIZE];
    void (*work)(void *);
    void *argument;
    bool shares_table; /* until it has asked for one of its own */
    _Atomic int tid;   /* the kernel sets it, and clears it when the helper has ended */
};

static __thread __attribute__((tls_model("initial-exec"))) bool is_private;

bool descriptors_are_private(void)
{
    return is_private;
}

/* /proc also knows of threads that were made without libc. */
static bool is_only_thread(void)
{
    struct stat tasks = {0};
    if (sys(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0)
        return tasks.st_nlink == LINKS_WITH_ONE_THREAD;
    return libc_has_one_thread();
}

static void run_helper(void *argument)
{
    struct helper *helper = argument;
    is_private = !helper->shares_table || sys(close_range, 0, ~0U, UNSHARE_TABLE) == 0;
    helper->work(helper->argument);
}

/* The helper must be quite gone, since some calls, such as unshare(), fail in a process with a second thread. */
static void await_helper(struct helper *helper, int tid)
{
    while (helper->tid)
        sys(futex, &helper->tid, FUTEX_WAIT, tid);
    long pid = sys(getpid);
    for (unsigned rounds = 0; sys(tgkill, pid, tid, 0) == 0 && wait_a_little(&rounds);)
        continue;
}

/* Before Linux 5.9 a thread cannot swap its table for an empty one, so the helper starts with a copy instead. */
static bool run_in_helper(void (*work)(void *), void *argument)
{
    struct helper *helper = private_alloc_sparse(sizeof *helper, 0);
    if (!helper)
        return false;
    helper->work = work;
    helper->argument = argument;
    helper->shares_table = sys(close_range, ~0U, ~0U, 0) == 0;
    long tid = arch_start_thread(helper->shares_table ? THREAD_FLAGS : THREAD_FLAGS & ~CLONE_FILES,
                                 helper->stack + sizeof helper->stack, &helper->tid, run_helper, helper);
    if (tid > 0)
        await_helper(helper, (int)tid);
    private_free(helper);
    return tid > 0;
}

void descriptors_run(void (*work)(void *argument), void *argument)
{
    if (is_private) {
        work(argument);
        return;
    }
    uint64_t mask = signals_block_all();
    is_private = is_only_thread();
    if (is_private || !run_in_helper(work, argument))
        work(argument);
    is_private = false;
    signals_set_mask(mask);
}
