/* Programs that use signals in ways that a sampler could disturb, or be disturbed by. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "scenario.h"

NOINLINE static void *burn(void *milliseconds)
{
    spin_ms((intptr_t)milliseconds);
    return NULL;
}

static void *burn_and_tell(void *milliseconds)
{
    burn(milliseconds);
    kill(getpid(), SIGUSR1);
    return NULL;
}

static void all_blocked(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    pthread_t threads[2] = {start_thread(burn_and_tell, (void *)100)};
    int signal;
    CHECK(sigwait(&all, &signal) == 0 && signal == SIGUSR1);
    threads[1] = start_thread(burn_and_tell, (void *)100);
    burn((void *)100);
    struct signalfd_siginfo info;
    CHECK(read(signalfd(-1, &all, 0), &info, sizeof info) == sizeof info && info.ssi_signo == SIGUSR1);
    join_threads(threads, 2);
    sigemptyset(&all); /* The kernel fills only the first word, and an older glibc looks at the others too. */
    CHECK(sigpending(&all) == 0 && sigisemptyset(&all));
}

static volatile sig_atomic_t ticks;

static void on_tick(int signal)
{
    ticks += signal == SIGPROF;
}

/* The process timer counts whole ticks, which on a busy machine are not the thread's clock: so wait for its signals. */
static void own_sigprof(void)
{
    signal(SIGPROF, on_tick);
    struct itimerval period = {{0, 20000}, {0, 20000}};
    setitimer(ITIMER_PROF, &period, NULL);
    while (ticks < 10 || thread_cpu_ns() < 200000000)
        burn((void *)1);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    int counted = ticks;
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    signal(SIGPROF, on_tick);
    burn((void *)100);
    CHECK(ticks == counted);
}

static void print_signal_state(void)
{
    sigset_t set;
    sigprocmask(SIG_BLOCK, NULL, &set);
    printf("%lx", set.__val[0]);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        putchar(action.sa_handler == SIG_DFL ? 'd' : 'i');
    }
    burn((void *)3);
}

static void exec_without_runtime(void)
{
    for (int i = 0; i < atoi(arguments[0]); i++) {
        pid_t child = fork();
        if (child == 0) {
            burn((void *)(intptr_t)(i % 5));
            execle("/proc/self/exe", "signals", "print_signal_state", NULL, (char *[]){NULL});
            _exit(1);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    CHECK(execl("/no/such/program", "program", NULL) == -1 && errno == ENOENT);
    burn((void *)100);
}

static atomic_bool finished;
static int pipe_ends[2];

static void *sleeper(void *kind)
{
    int epoll = epoll_create1(0);
    struct epoll_event event;
    char byte;
    while (!finished) {
        switch ((intptr_t)kind) {
        case 0:
            CHECK(nanosleep(&(struct timespec){0, 1000000}, NULL) == 0);
            break;
        case 1:
            CHECK(epoll_wait(epoll, &event, 1, 1) == 0);
            break;
        case 2:
            CHECK(read(pipe_ends[0], &byte, 1) == 0);
            break;
        default:
            for (int i = 0; i < 100000; i++)
                KEEP(i);
            CHECK(poll(NULL, 0, 1) == 0);
        }
    }
    return NULL;
}

static void no_eintr(void)
{
    pthread_t threads[4];
    CHECK(pipe(pipe_ends) == 0);
    for (intptr_t i = 0; i < 4; i++)
        threads[i] = start_thread(sleeper, (void *)i);
    burn((void *)400);
    finished = 1;
    close(pipe_ends[1]);
    join_threads(threads, 4);
}

static void errno_is_kept(void)
{
    volatile int *error = &errno;
    for (size_t round = 0; thread_cpu_ns() < 200000000; round++) {
        void *block = malloc(1 + round * 4099 % 40000);
        *error = 4242;
        for (int i = 0; i < 20000; i++)
            CHECK(*error == 4242);
        free(kept(block));
        free(kept(malloc(1)));
        CHECK(*error == 4242);
    }
}

static void count_cleanup(void *count)
{
    ++*(int *)count;
}

static void *cancelled(void *count)
{
    pthread_cleanup_push(count_cleanup, count);
    for (;;)
        pause();
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancellation(void)
{
    int cleanups = 0;
    for (int i = 0; i < 10; i++) {
        pthread_t thread = start_thread(cancelled, &cleanups);
        usleep(2000);
        void *result;
        CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
    CHECK(cleanups == 10 && setuid(getuid()) == 0);
    burn((void *)100);
}

static void on_timer(union sigval unused)
{
    KEEP(unused.sival_ptr);
    burn((void *)100);
    finished = 1;
}

static int c11_thread(void *milliseconds)
{
    burn(milliseconds);
    return 7;
}

/* Threads that libc starts itself. The timer's helper thread waits for the very signal that Sonde uses. */
static void libc_threads(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
    thrd_t thread;
    int result;
    CHECK(thrd_create(&thread, c11_thread, (void *)100) == thrd_success);
    CHECK(thrd_join(thread, &result) == thrd_success && result == 7);
    while (!finished)
        usleep(1000);
}

static void *named_burn(void *milliseconds)
{
    char name[16];
    snprintf(name, sizeof name, "burn-%d", (int)(intptr_t)milliseconds);
    pthread_setname_np(pthread_self(), name);
    return burn(milliseconds);
}

static void unequal_threads(void)
{
    pthread_t threads[8];
    int count = 0;
    for (; arguments[count]; count++)
        threads[count] = start_thread(named_burn, (void *)(intptr_t)atoi(arguments[count]));
    join_threads(threads, count);
}

/* This clock of the kernel's advances by a whole tick at each tick that finds the thread running. */
static int64_t ticked_ns(void)
{
    enum {
        OWN_THREADS_PROFILING_CLOCK = -4
    };
    struct timespec time;
    CHECK(clock_gettime(OWN_THREADS_PROFILING_CLOCK, &time) == 0);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

NOINLINE static void *short_work(void *ticked)
{
    *(int64_t *)ticked -= ticked_ns();
    for (struct cpu_budget budget = {thread_cpu_ns() + (arguments[1] ? atoi(arguments[1]) : 1000000), 0};
         cpu_budget_lasts(&budget);)
        continue;
    *(int64_t *)ticked += ticked_ns();
    return NULL;
}

/* Takes the number of threads. Given the nanoseconds of each too, it prints the time that ticks found them in. */
static void short_threads(void)
{
    int64_t ticked = 0;
    for (int i = 0; i < atoi(arguments[0]); i++) {
        pthread_t thread = start_thread(short_work, &ticked);
        join_threads(&thread, 1);
    }
    if (arguments[1])
        fprintf(stderr, "%ld\n", (long)ticked);
}

NOINLINE static void in_kernel(int milliseconds)
{
    static char buffer[1 << 16];
    FOR_CPU_MS (milliseconds)
        syscall(SYS_getrandom, buffer, sizeof buffer, 0);
}

/* Works for the given milliseconds at a time, and prints the nanoseconds of the kernel's work. */
static void half_in_kernel(void)
{
    int64_t kernel = 0;
    int milliseconds = atoi(arguments[0]);
    while (thread_cpu_ns() < 600000000) {
        kernel -= thread_cpu_ns();
        in_kernel(milliseconds);
        kernel += thread_cpu_ns();
        burn((void *)(intptr_t)milliseconds);
    }
    fprintf(stderr, "%ld\n", (long)kernel);
}

#ifdef __x86_64__
/* As a Go program without cgo does it: zeros at the thread pointer, and other data where TLS would be. */
static void own_thread_pointer(void)
{
    enum {
        SET_FS = 0x1002,
        WORDS = 1024
    };
    static uintptr_t words[2 * WORDS];
    memset(words, 1, WORDS * sizeof *words);
    void *libcs;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(libcs));
    syscall(SYS_arch_prctl, SET_FS, &words[WORDS]);
    spin_ms(50);
    syscall(SYS_arch_prctl, SET_FS, libcs);
    burn((void *)100);
}
#else
static void own_thread_pointer(void)
{
    burn((void *)100);
}
#endif

SCENARIOS(SCENARIO(own_thread_pointer), SCENARIO(all_blocked), SCENARIO(own_sigprof), SCENARIO(print_signal_state),
          SCENARIO(exec_without_runtime), SCENARIO(no_eintr), SCENARIO(errno_is_kept), SCENARIO(cancellation),
          SCENARIO(libc_threads), SCENARIO(unequal_threads), SCENARIO(short_threads), SCENARIO(half_in_kernel))
