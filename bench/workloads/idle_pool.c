/* One busy thread beside a pool of idle ones. Usage: idle_pool THREADS MILLIONS_OF_STEPS. Prints the seconds that the
 * work took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;

static void *idle(void *argument)
{
    pthread_mutex_lock(&guard);
    while (pthread_cond_wait(&has_work, &guard) == 0)
        continue;
    return argument;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        if (pthread_create(&(pthread_t){0}, &small, idle, NULL) != 0)
            return 1;
    usleep(200000);

    double started = now();
    unsigned long state = 1;
    for (long left = strtol(argv[2], NULL, 10) * 1000000; left > 0; left--) {
        state = state * 6364136223846793005UL + 1;
        __asm__ volatile("" : "+r"(state));
    }
    printf("%.6f\n", now() - started);
    return 0;
}
