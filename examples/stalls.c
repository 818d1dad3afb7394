/*
 * A worker answers requests quickly, except that about once a second a janitor compacts their table while it holds the
 * table's lock. The program ends after four seconds.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

/* Stands in for real work. */
static void compute(long microseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 10000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000 + (now.tv_nsec - start.tv_nsec) / 1000 < microseconds);
}

static void handle_request(void)
{
    pthread_mutex_lock(&table_lock);
    compute(20);
    pthread_mutex_unlock(&table_lock);
    compute(1000);
}

static void compact_table(void)
{
    pthread_mutex_lock(&table_lock);
    compute(80000);
    pthread_mutex_unlock(&table_lock);
}

static void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (;;) {
        handle_request();
        usleep(1000);
    }
    return unused;
}

static void *janitor(void *unused)
{
    pthread_setname_np(pthread_self(), "janitor");
    for (;;) {
        sleep(1);
        compact_table();
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_create(&thread, NULL, janitor, NULL);
    sleep(4);
    return 0;
}
