/* Spins, keeps 10 MiB, makes one last allocation, and ends in the way that its argument names. */
#include "common.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static NOINLINE void spin(void)
{
    spin_ms(60);
}

static NOINLINE void keep(void)
{
    for (int i = 0; i < 10; i++)
        KEEP(malloc(1 << 20));
}

static NOINLINE void last_words(void)
{
    KEEP(malloc(4321));
}

static void *work(void *unused)
{
    spin();
    keep();
    last_words();
    return unused;
}

static void crash(void)
{
    raise(SIGSEGV);
}

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    if (strcmp(how, "pthread_exit") == 0) {
        pthread_t worker;
        CHECK(pthread_create(&worker, NULL, work, NULL) == 0);
        pthread_exit(NULL);
    }
    work(NULL);
    if (strcmp(how, "_exit") == 0)
        _exit(7);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "crash_at_exit") == 0)
        atexit(crash);
    if (atoi(how))
        raise(atoi(how));
    return 5;
}
