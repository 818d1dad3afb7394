/* Programs with threads that sleep in epoll_wait(), which fails with EINTR if the kernel wakes them for any reason. */
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static int ending_pipe[2];

static void *wait_for_end(void *unused)
{
    static _Atomic int epoll;
    struct epoll_event event = {.events = EPOLLIN};
    if (!epoll) {
        int made = epoll_create1(0);
        CHECK(epoll_ctl(made, EPOLL_CTL_ADD, ending_pipe[0], &event) == 0);
        epoll = made;
    }
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1);
    return unused;
}

static pthread_t start_waiter(size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(ending_pipe[1] || pipe(ending_pipe) == 0);
    CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, stack_size) == 0);
    CHECK(pthread_create(&thread, &attributes, wait_for_end, NULL) == 0);
    return thread;
}

static void end_waiters(const pthread_t *threads, int count)
{
    CHECK(write(ending_pipe[1], "", 1) == 1);
    join_threads(threads, count);
}

static void await_line(void)
{
    char byte;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) == 1);
}

/* ---- Sampling ---- */

static void do_nothing(int signal)
{
    (void)signal;
}

/* It waits for its cue, since pthread_create() itself blocks all signals for a moment. */
static _Atomic enum {
    BEFORE,
    FLOODING,
    AFTER
} stage;
static void *send_signals(void *unused)
{
    while (stage == BEFORE)
        sched_yield();
    while (stage == FLOODING)
        CHECK(kill(getpid(), SIGWINCH) == 0 && kill(getpid(), SIGHUP) == 0 && kill(getpid(), SIGCHLD) == 0);
    return unused;
}

/* The signals go to the main thread, which is being sampled. */
static void flooded(void)
{
    signal(SIGHUP, SIG_IGN);
    signal(SIGCHLD, do_nothing);
    signal(SIGCHLD, SIG_DFL);
    pthread_t waiter = start_waiter(1 << 20), sender = start_thread(send_signals, NULL);
    stage = FLOODING;
    spin_ms(150);
    stage = AFTER;
    join_threads(&sender, 1);
    end_waiters(&waiter, 1);
}

static void print_what_a_sample_blocks(void)
{
#ifdef __x86_64__
    struct {
        uint64_t handler, flags, restorer, mask;
    } action;
    register long size __asm__("r10") = sizeof action.mask;
    long result = 13; /* rt_sigaction, past the hook on syscall() */
    __asm__ volatile("syscall" : "+a"(result) : "D"(32), "S"(0), "d"(&action), "r"(size) : "rcx", "r11", "memory");
    printf("%d%d ", (int)(action.mask >> (SIGCHLD - 1) & 1), (int)(action.mask >> (SIGHUP - 1) & 1));
#endif
}

sighandler_t bsd_signal(int signal, sighandler_t handler);

static void changes_actions(void)
{
    signal(SIGHUP, SIG_DFL);
    print_what_a_sample_blocks();
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    signal(SIGHUP, SIG_IGN);
    print_what_a_sample_blocks();
    if (vfork() == 0) {
        signal(SIGCHLD, SIG_DFL);
        _exit(0);
    }
    signal(SIGWINCH, do_nothing);
    print_what_a_sample_blocks();
    bsd_signal(SIGHUP, do_nothing); /* No hook sees this. */
    spin_ms(100);
    print_what_a_sample_blocks();
}

/* ---- The leak scan ---- */

/* The scan that the test asks for parks all threads, while ignored signals keep coming from another process. */
static void scanned(void)
{
    pthread_t waiter = start_waiter(1 << 20);
    for (int i = 0; i < 200000; i++)
        KEEP(malloc(16));
    await_line();
    end_waiters(&waiter, 1);
}

/* ---- Injection ---- */

static void *spin_for_ever(void *unused)
{
    for (;;)
        KEEP(unused);
}

/* The main thread has a child, and is the first that Sonde looks at. With an argument, no other has room for a detour,
 * and one of them is always running. */
static void parent(void)
{
    pid_t child = fork();
    if (child == 0)
        pause();
    pthread_t waiter = start_waiter(arguments[0] ? 32 * 1024 : 1 << 20), spinner;
    pthread_attr_t small;
    CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 32 * 1024) == 0);
    CHECK(!arguments[0] || pthread_create(&spinner, &small, spin_for_ever, NULL) == 0);
    await_line();
    CHECK(kill(child, SIGKILL) == 0);
    end_waiters(&waiter, 1);
}

/* A detour calls this inside dlopen(). It sends the signal that a child's end would. */
static _Atomic int is_armed;
void *__libc_calloc(size_t count, size_t size);
void *calloc(size_t count, size_t size)
{
    if (atomic_exchange(&is_armed, 0)) {
        CHECK(kill(getpid(), SIGCHLD) == 0);
        usleep(20000);
    }
    return __libc_calloc(count, size);
}

/* Only the main thread has the room for a detour. */
static void signalled_on_detour(void)
{
    pthread_t waiter = start_waiter(32 * 1024);
    is_armed = 1;
    await_line();
    CHECK(!is_armed);
    end_waiters(&waiter, 1);
}

static void *poll_for_end(void *unused)
{
    CHECK(poll(&(struct pollfd){.fd = ending_pipe[0], .events = POLLIN}, 1, 1000000) == 1);
    return unused;
}

/* After the first line the main thread holds the loader's lock until "fifo" is opened, so detours wait for it in vain.
 */
static void holds_loader(void)
{
    CHECK(pipe(ending_pipe) == 0 && mkfifo("fifo", 0600) == 0);
    pthread_t waiter = start_thread(strcmp(arguments[0], "poll") == 0 ? poll_for_end : wait_for_end, NULL);
    await_line();
    CHECK(write(STDOUT_FILENO, "loading\n", 8) == 8 && !dlopen("./fifo", RTLD_NOW));
    end_waiters(&waiter, 1);
}

static void await_line_in_handler(int signal)
{
    (void)signal;
    await_line();
}

/* Every thread but the last is stopped in vain at the detach, while it has a timer that fires at the first tick. */
static void crowded(void)
{
    static pthread_t waiters[3000];
    int count = atoi(arguments[0]);
    for (int i = 0; i < count; i++)
        waiters[i] = start_waiter(i == count - 1 ? 1 << 20 : 32 * 1024);
    signal(SIGUSR1, await_line_in_handler);
    raise(SIGUSR1);
    end_waiters(waiters, count);
}

SCENARIOS(SCENARIO(flooded), SCENARIO(changes_actions), SCENARIO(scanned), SCENARIO(parent),
          SCENARIO(signalled_on_detour), SCENARIO(holds_loader), SCENARIO(crowded))
