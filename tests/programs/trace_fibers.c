/* Two fibers yield inside nested calls while a timer's handler makes calls of its own, and a thread leaves by
 * pthread_exit(). Prints how often the handler ran. usage: trace_fibers ROUNDS heap|local */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

#include "common.h"

enum {
    STACK_SIZE = 64 * 1024
};

static ucontext_t scheduler, fibers[2];
static volatile long ticks;
static int rounds;

static NOINLINE void count_tick(void)
{
    ticks++;
}

static NOINLINE void on_tick(int number)
{
    (void)number;
    count_tick();
}

static NOINLINE void work(void)
{
    KEEP(0);
}

static NOINLINE void yield(int self)
{
    swapcontext(&fibers[self], &scheduler);
}

static NOINLINE void step(int self)
{
    for (int i = 0; i < 20; i++)
        work();
    yield(self);
    work();
}

static NOINLINE void left(void)
{
    for (int i = 0; i < rounds; i++)
        step(0);
}

static NOINLINE void right(void)
{
    for (int i = 0; i < rounds; i++)
        step(1);
}

static NOINLINE void resume(int fiber)
{
    swapcontext(&scheduler, &fibers[fiber]);
}

static NOINLINE void quit(void)
{
    pthread_exit(NULL);
}

static NOINLINE void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "quitter");
    quit();
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    rounds = atoi(argv[1]);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0 && pthread_join(thread, NULL) == 0);

    char local[2 * STACK_SIZE];
    char *stacks = strcmp(argv[2], "local") == 0 ? local : malloc(sizeof local);
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks + i * STACK_SIZE, .ss_size = STACK_SIZE};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], i ? right : left, 0);
    }
    signal(SIGALRM, on_tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int i = 0; i < 2 * (rounds + 1); i++)
        resume(i % 2);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld\n", ticks);
}
