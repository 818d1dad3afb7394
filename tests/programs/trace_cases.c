/* Programs whose calls are known. usage: trace_cases CASE [N] */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

static long n;

static NOINLINE void tiny(void)
{
    KEEP(0);
}

static NOINLINE void repeat(long times)
{
    for (long i = 0; i < times; i++)
        tiny(); /* the line of the call */
}

static NOINLINE long fibonacci(long of)
{
    return of < 2 ? of : fibonacci(of - 1) + fibonacci(of - 2);
}

static NOINLINE void descend(long depth)
{
    if (depth > 1)
        descend(depth - 1);
}

static NOINLINE void slow(void)
{
    usleep(2000);
}

static NOINLINE void nap(long milliseconds)
{
    usleep(milliseconds * 1000);
}

static NOINLINE void with_alloca(long size)
{
    KEEP(alloca(size));
    tiny();
}

static inline __attribute__((always_inline)) void inlined(void)
{
    tiny();
}

static NOINLINE int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static NOINLINE void shapes(void)
{
    for (int i = 0; i < 10; i++) {
        with_alloca(16 << (2 * i % 18));
        inlined(); /* the line of the inlined call */
        qsort((int[]){2, 1}, 2, sizeof(int), compare);
        errno = 4242;
        tiny();
        CHECK(errno == 4242);
    }
}

static NOINLINE void tails(unsigned long path, int depth);

static NOINLINE void heads(unsigned long path, int depth)
{
    if (depth)
        (path & 1 ? heads : tails)(path >> 1, depth - 1);
}

static NOINLINE void tails(unsigned long path, int depth)
{
    if (depth)
        (path & 1 ? heads : tails)(path >> 1, depth - 1);
}

static NOINLINE void *worker(void *unused)
{
    repeat(100);
    return unused;
}

static void threads(int at_once)
{
    pthread_t handles[at_once];
    for (long done = 0; done < n; done += at_once) {
        for (int i = 0; i < at_once; i++)
            CHECK(pthread_create(&handles[i], NULL, worker, NULL) == 0);
        for (int i = 0; i < at_once; i++)
            pthread_join(handles[i], NULL);
    }
}

static NOINLINE void die(int number)
{
    repeat(n);
    slow();
    raise(number);
}

static sigjmp_buf landing;
static volatile long handled;

static NOINLINE void on_tick(int number)
{
    (void)number;
    handled++;
    repeat(50);
    if (handled % 2)
        siglongjmp(landing, 1);
}

/* Nearly every signal lands in a hook, and every other handler never returns to it. */
static void interruptions(void)
{
    static sigset_t alarm_only;
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, on_tick);
    if (!sigsetjmp(landing, 1))
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (handled < n)
        descend(3);
    sigprocmask(SIG_BLOCK, &alarm_only, NULL);
    printf("%ld\n", handled);
}

static void plugins(char **paths)
{
    for (long round = 0; round < n; round++) {
        for (char **path = paths; *path; path++) {
            void *plugin = dlopen(*path, RTLD_NOW);
            CHECK(plugin);
            ((void (*)(void))dlsym(plugin, "plugin_entry"))();
            dlclose(plugin);
        }
    }
}

/* Makes its calls between two lines of its input, so that a test can stop or kill the recorder meanwhile. */
static void on_cue(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    repeat(n);
    puts("done");
    fflush(stdout);
    getchar();
    descend(3);
}

int main(int argc, char **argv)
{
    n = argc > 2 ? atol(argv[2]) : 0;
#define CASE(name) if (strcmp(argv[1], name) == 0)
    CASE("fibonacci") printf("%ld\n", fibonacci(n));
    CASE("deep") descend(n);
    CASE("shapes") shapes();
    CASE("in-turn") threads(1);
    CASE("at-once") threads(40);
    CASE("kill") die(SIGKILL);
    CASE("crash") die(SIGSEGV);
    CASE("interruptions") interruptions();
    CASE("plugins") plugins(argv + 3);
    CASE("cue") on_cue();
    CASE("naps") for (int i = 0; i < 9; i++) nap(i == 4 ? 60 : 3);
    CASE("needles") for (int i = 0; i < 10; i++) repeat(n / 10), slow();
    CASE("paths") for (long i = 0; i < n; i++) heads((unsigned long)i * 0x9e3779b97f4a7c15 >> 20, 39);
    CASE("fork") fork() ? (void)(wait(NULL), repeat(3)) : repeat(5);
}
