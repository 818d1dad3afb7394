#include "runtime/control_thread.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "runtime/api/variables.h"
#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/image.h"
#include "runtime/lease.h"
#include "runtime/next.h"
#include "runtime/os/sys.h"

enum {
    POLL_NANOSECONDS = 50000000,
    POLLS_BETWEEN_HEADCOUNTS = 4,
    GLIBC_SETXID_SIGNAL = 33, /* setuid() waits until every thread has taken it */
};

/* True once the main thread has called pthread_exit() and the others have ended too: the process should end now. It
 * opens no file, which would take a descriptor that the program may count on. */
static bool is_last_thread(void)
{
    enum {
        LINKS_WITH_MAIN_AND_HELPER = 4
    };
    struct stat tasks = {0};
    char first;
    return sys(newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
           tasks.st_nlink == LINKS_WITH_MAIN_AND_HELPER &&
           sys(readlinkat, AT_FDCWD, "/proc/self/exe", &first, sizeof first) == -ENOENT;
}

/* It enters as an allocator hook does, since it holds no lock of the allocator's. */
static NOINLINE void serve_mailbox(void)
{
    lease_watch(region_header());
    struct thread *self =
        load_relaxed(&region_header()->gate) & REGION_GATE_ATTENTION ? hook_enter_slowly(CALLER_SP) : NULL;
    if (self)
        thread_leave(self);
}

static void *run(void *unused)
{
    sys(prctl, PR_SET_NAME, REGION_CONTROL_THREAD_NAME);
    for (unsigned polls = 1; polls % POLLS_BETWEEN_HEADCOUNTS || !is_last_thread(); polls++) {
        sys_sleep(POLL_NANOSECONDS);
        serve_mailbox();
    }
    return unused;
}

/* The thread inherits a mask under which it takes none of the program's signals. */
static void start(void)
{
    int saved_errno = errno;
    struct thread *self = thread_enter();
    if (self) {
        thread_set_state(self, THREAD_FORWARDING); /* what glibc allocates for the thread is not the program's */
        uint64_t mask = signals_block_all();
        signals_set_mask(~(SIGNAL_BIT(SONDE_SIGNAL) | SIGNAL_BIT(GLIBC_SETXID_SIGNAL)));
        pthread_t handle;
        next.pthread_create(&handle, NULL, run, NULL);
        signals_set_mask(mask);
        thread_leave(self);
    }
    errno = saved_errno;
}

void control_thread_init(void)
{
    uint64_t mask = signals_block_all();
    bool is_wanted = variables_ask_for_thread(environment_of_process());
    signals_set_mask(mask);
    if (!is_wanted)
        return;
    start();
    /* After the thread's first allocation, and so after the handler by which an allocator unlocks itself in a child. */
    struct thread *self = thread_enter();
    if (self)
        thread_set_state(self, THREAD_FORWARDING);
    pthread_atfork(NULL, NULL, start);
    if (self)
        thread_leave(self);
}
