/* Waits in known ways. Usage: waits SCENE [ARGUMENT]. Timed functions print their name and how many nanoseconds they
 * were blocked, running, and waiting for a CPU, by the thread's own clocks. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "common.h"

#define WAIT_MS 1000

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t robust, shared;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t work;
static int is_done, pipe_ends[2], socket_ends[2];
static _Atomic long interruptions;

struct clocks {
    long long elapsed, cpu, delay;
};

static struct clocks read_clocks(void)
{
    struct clocks clocks = {.cpu = thread_cpu_ns()};
    struct timespec now;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    CHECK(file && fscanf(file, "%*d %lld", &clocks.delay) == 1);
    clock_gettime(CLOCK_MONOTONIC, &now);
    fclose(file);
    clocks.elapsed = now.tv_sec * 1000000000LL + now.tv_nsec;
    return clocks;
}

static void print_times(const char *name, struct clocks before)
{
    struct clocks after = read_clocks();
    long long cpu = after.cpu - before.cpu, delay = after.delay - before.delay;
    printf("%s %lld %lld %lld\n", name, after.elapsed - before.elapsed - cpu - delay, cpu, delay);
}

#define TIMED(name, statements)                \
    static NOINLINE void *name(void *argument) \
    {                                          \
        struct clocks before = read_clocks();  \
        statements;                            \
        print_times(#name, before);            \
        return argument;                       \
    }

TIMED(sleeps, usleep(WAIT_MS * 1000))
TIMED(naps, for (int i = 0; i < WAIT_MS / 2; i++) usleep(2000))
TIMED(sleeps_in_poll, poll(NULL, 0, WAIT_MS))
TIMED(contends, pthread_mutex_lock(&held))
TIMED(waits_to_read, pthread_rwlock_rdlock(&table))
TIMED(contends_robustly, pthread_mutex_lock(&robust))
TIMED(contends_shared, pthread_mutex_lock(&shared))
TIMED(awaits, pthread_mutex_lock(&guard); while (!is_done) pthread_cond_wait(&changed, &guard))
TIMED(reads_pipe, CHECK(read(pipe_ends[0], &(char){0}, 1) == 1))
TIMED(reads_socket, CHECK(read(socket_ends[0], &(char){0}, 1) == 1))
TIMED(polls, poll(&(struct pollfd){.fd = pipe_ends[1]}, 1, WAIT_MS))
TIMED(reaps, CHECK(system("sleep 1") == 0))
TIMED(computes, spin_ms(WAIT_MS / 2))

static void *dozes(void *argument)
{
    usleep(WAIT_MS * 1000);
    return argument;
}

TIMED(joins, pthread_t other; CHECK(pthread_create(&other, NULL, dozes, NULL) == 0); pthread_join(other, NULL))

typedef void *routine(void *);

static void run_threads(routine *const *routines, int count, void (*meanwhile)(void))
{
    pthread_t threads[count];
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, routines[i], NULL) == 0);
    if (meanwhile)
        meanwhile();
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void release_all(void)
{
    usleep(WAIT_MS * 1000);
    pthread_mutex_unlock(&held);
    pthread_mutex_unlock(&robust);
    pthread_mutex_unlock(&shared);
    pthread_rwlock_unlock(&table);
    CHECK(write(pipe_ends[1], "", 1) == 1 && write(socket_ends[1], "", 1) == 1);
    pthread_mutex_lock(&guard);
    is_done = 1;
    pthread_mutex_unlock(&guard);
    pthread_cond_signal(&changed);
}

static void hold_unusual_mutexes(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(&shared, &attributes) == 0 && pthread_mutex_lock(&shared) == 0);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&robust, &attributes) == 0 && pthread_mutex_lock(&robust) == 0);
}

static void every_kind(void)
{
    hold_unusual_mutexes();
    CHECK(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, socket_ends) == 0);
    pthread_mutex_lock(&held);
    pthread_rwlock_wrlock(&table);
    routine *const routines[] = {
        sleeps,       naps,  sleeps_in_poll, contends, waits_to_read,     awaits,          reads_pipe,
        reads_socket, polls, reaps,          joins,    contends_robustly, contends_shared, computes};
    run_threads(routines, sizeof routines / sizeof *routines, release_all);
}

static void *never_retries(void *argument)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < 12500; i++) {
        interruptions += usleep(50) != 0;
        interruptions += ppoll(NULL, 0, &(struct timespec){.tv_nsec = 50000}, NULL) != 0;
    }
    return argument;
}

static NOINLINE void *idles(void *argument)
{
    sem_wait(&work);
    return sleeps(argument);
}

/* One thread of a pool gets work after a long rest. */
static void pool(int size)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 * 1024);
    sem_init(&work, 0, 0);
    for (int i = 0; i < size; i++)
        CHECK(pthread_create(&(pthread_t){0}, &small, idles, NULL) == 0);
    usleep(WAIT_MS * 500);
    sem_post(&work);
    usleep(WAIT_MS * 1500);
}

static void crowd(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    run_threads((routine *const[]){computes, computes}, 2, NULL);
}

static NOINLINE void rest(void)
{
    usleep(200 * 1000);
}

static NOINLINE void descend(int depth, void (*at_bottom)(void))
{
    if (depth > 0)
        descend(depth - 1, at_bottom);
    else if (at_bottom)
        at_bottom();
    KEEP(depth);
}

/* Its unused space still holds the frame records of leave_records(). */
static NOINLINE void rests_over_old_frames(size_t size)
{
    KEEP(alloca(size));
    usleep(200 * 1000);
    KEEP(size);
}

static NOINLINE void leave_records(void)
{
    KEEP(getpid());
}

static NOINLINE void rests_deep(void)
{
    descend(2000, rest);
}

static NOINLINE void rests_in_handler(int number)
{
    rest();
    KEEP(number);
}

static NOINLINE void rests_in_fiber(void)
{
    rest();
}

static NOINLINE void odd_stacks(void)
{
    static char fiber_stack[1 << 16], signal_stack[1 << 16];
    descend(300, rest);
    rests_deep();
    descend(20, leave_records);
    rests_over_old_frames(2000);

    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = rests_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);

    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
    fiber.uc_link = &back;
    makecontext(&fiber, rests_in_fiber, 0);
    swapcontext(&back, &fiber);
}

static void plugins(char **paths)
{
    for (; *paths; paths++) {
        void *plugin = dlopen(*paths, RTLD_NOW);
        CHECK(plugin);
        ((void (*)(void))dlsym(plugin, "enter"))();
        dlclose(plugin);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "kinds") == 0) {
        every_kind();
    } else if (strcmp(argv[1], "unretried") == 0) {
        run_threads((routine *const[]){never_retries, never_retries, never_retries, never_retries}, 4, NULL);
        printf("%ld\n", interruptions);
    } else if (strcmp(argv[1], "pool") == 0) {
        pool(atoi(argv[2]));
    } else if (strcmp(argv[1], "crowd") == 0) {
        crowd();
    } else if (strcmp(argv[1], "compute") == 0) {
        run_threads((routine *const[]){computes}, 1, NULL);
    } else if (strcmp(argv[1], "odd") == 0) {
        odd_stacks();
    } else if (strcmp(argv[1], "plugins") == 0) {
        plugins(argv + 2);
    } else if (strcmp(argv[1], "secret") == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        sleeps(NULL);
    } else if (strcmp(argv[1], "orphan") == 0) {
        CHECK(pthread_create(&(pthread_t){0}, NULL, sleeps, NULL) == 0);
        pthread_exit(NULL);
    }
    return 0;
}
