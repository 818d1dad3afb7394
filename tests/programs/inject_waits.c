/* A single thread that waits in one way, and then prints how the wait ended. SIGUSR1 or input ends an endless wait. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scenario.h"

enum {
    TIMEOUT_MS = 2000
};

static struct timespec began;

static void ignore(int signal)
{
    (void)signal;
}

static void ready(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    clock_gettime(CLOCK_MONOTONIC, &began);
    errno = EDOM;
}

static void report(long result)
{
    int error = errno;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld %d %ld\n", result, error, (now.tv_sec - began.tv_sec) * 1000 + (now.tv_nsec - began.tv_nsec) / 1000000);
}

static void in_epoll_wait(void)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    ready();
    report(epoll_wait(epoll, &event, 1, -1));
}

static void in_read(void)
{
    char byte;
    ready();
    report(read(STDIN_FILENO, &byte, 1));
}

static sigset_t block_wake_up(void)
{
    sigset_t set, before;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, &before);
    return before;
}

static void in_sigsuspend(void)
{
    sigset_t open = block_wake_up(), after;
    ready();
    report(sigsuspend(&open));
    CHECK(sigprocmask(SIG_BLOCK, NULL, &after) == 0 && sigismember(&after, SIGUSR1) && !sigismember(&after, SIGTERM));
}

static void in_sigwaitinfo(void)
{
    sigset_t blocked;
    block_wake_up();
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    ready();
    report(sigwaitinfo(&blocked, NULL));
}

static void in_nanosleep(void)
{
    ready();
    report(nanosleep(&(struct timespec){TIMEOUT_MS / 1000}, NULL));
}

static void in_poll(void)
{
    ready();
    report(poll(NULL, 0, TIMEOUT_MS));
}

static void in_select(void)
{
    ready();
    report(select(0, NULL, NULL, NULL, &(struct timeval){TIMEOUT_MS / 1000}));
}

/* A stop would make this return early, with a part of its bytes. */
static void in_long_write(void)
{
    static char bytes[1 << 20];
    ready();
    report(write(STDERR_FILENO, bytes, sizeof bytes));
}

static void between_dlopen_and_dlerror(void)
{
    CHECK(!dlopen("/no/such/library", RTLD_NOW));
    in_read();
    const char *message = dlerror();
    CHECK(message && strstr(message, "/no/such/library"));
}

/* ---- Places where no injection may happen ---- */

static void read_in_handler(int signal)
{
    (void)signal;
    in_read();
}

static void in_signal_handler(void)
{
    signal(SIGUSR2, read_in_handler);
    raise(SIGUSR2);
}

static int read_in_callback(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    in_read();
    return 1;
}

static void in_loader(void)
{
    dl_iterate_phdr(read_in_callback, NULL);
}

/* With the argument "kill" the filter kills for shmget(), which the runtime calls. With "perf" it kills for
 * perf_event_open(), which the runtime can do without, and otherwise only for reboot(). Further arguments are a command
 * to run under it. */
static void under_filter(void)
{
    int kills = strcmp(arguments[0], "kill") == 0;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
                 kills                               ? SYS_shmget
                 : strcmp(arguments[0], "perf") == 0 ? SYS_perf_event_open
                                                     : SYS_reboot,
                 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
    if (arguments[1])
        execvp(arguments[1], arguments + 1);
    in_read();
}

SCENARIOS(SCENARIO(in_epoll_wait), SCENARIO(in_read), SCENARIO(in_sigsuspend), SCENARIO(in_sigwaitinfo),
          SCENARIO(in_nanosleep), SCENARIO(in_poll), SCENARIO(in_select), SCENARIO(in_long_write),
          SCENARIO(between_dlopen_and_dlerror), SCENARIO(in_signal_handler), SCENARIO(in_loader),
          SCENARIO(under_filter))
