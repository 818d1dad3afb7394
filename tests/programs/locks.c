/* Locks whose holders and times are known, deadlocks, and programs that only look like one. */
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "scenario.h"

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void wait_for_line(void)
{
    puts("ready");
    fflush(stdout);
    KEEP(getchar());
}

/* ---- One thread holds a lock in turn in three functions, while another waits ---- */

struct account {
    char padding[200];
    pthread_mutex_t lock;
};

static pthread_mutex_t *mutex;
static const char *kind;
static sem_t is_held, is_done;
static _Atomic bool has_come;

static bool is(const char *name)
{
    return strcmp(kind, name) == 0;
}

static void take(bool is_holder)
{
    if (mutex)
        CHECK(pthread_mutex_lock(mutex) == 0);
    else if (is(is_holder ? "behind_readers" : "readers"))
        CHECK(pthread_rwlock_rdlock(&table_lock) == 0);
    else
        CHECK(pthread_rwlock_wrlock(&table_lock) == 0);
}

static void give(void)
{
    CHECK((mutex ? pthread_mutex_unlock(mutex) : pthread_rwlock_unlock(&table_lock)) == 0);
}

NOINLINE static void *wait_in_turn(void *unused)
{
    for (;;) {
        CHECK(sem_wait(&is_held) == 0);
        has_come = true;
        take(false);
        has_come = false;
        give();
        sem_post(&is_done);
    }
    return unused;
}

NOINLINE static void sleeps_long(void)
{
    KEEP(usleep(90000));
}

NOINLINE static void sleeps_briefly(void)
{
    KEEP(usleep(30000));
}

NOINLINE static void computes(void)
{
    for (long long end = now() + 60000000; now() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

NOINLINE static void computes_without_lock(void)
{
    spin_ms(10);
    KEEP(0);
}

NOINLINE static pthread_mutex_t *open_account(size_t size)
{
    struct account *account = calloc(1, size);
    return &account->lock;
}

static void make_lock(void)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (is("robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (is("inheriting"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (is("readers") || is("writers") || is("behind_readers"))
        return;
    mutex = is("small_block") ? open_account(300) : is("large_block") ? open_account(100000) : &first_lock;
    CHECK(pthread_mutex_init(mutex, &attributes) == 0);
}

/* Prints how long each function held the lock. usage: holders KIND ROUNDS */
static void holders(void)
{
    void (*const work[])(void) = {sleeps_long, sleeps_briefly, computes};
    long long held[3] = {0};
    kind = arguments[0];
    make_lock();
    sem_init(&is_held, 0, 0);
    sem_init(&is_done, 0, 0);
    start_thread(wait_in_turn, NULL);
    wait_for_line();
    for (int turn = 0; turn < 3 * atoi(arguments[1]); turn++) {
        take(true);
        sem_post(&is_held);
        while (!has_come) /* On a busy machine the waiter may be slow to get its turn. */
            usleep(100);
        long long began = now();
        work[turn % 3]();
        held[turn % 3] += now() - began;
        give();
        CHECK(sem_wait(&is_done) == 0);
        computes_without_lock();
    }
    printf("sleeps_long %lld sleeps_briefly %lld computes %lld\n", held[0], held[1], held[2]);
}

/* ---- Deadlocks ---- */

static pthread_barrier_t all_hold_one;

NOINLINE static void *first_then_second(void *unused)
{
    pthread_mutex_lock(&first_lock);
    pthread_barrier_wait(&all_hold_one);
    pthread_mutex_lock(&second_lock); /* waits for the second */
    KEEP(0);
    return unused;
}

NOINLINE static void *second_then_table(void *unused)
{
    pthread_mutex_lock(&second_lock);
    pthread_barrier_wait(&all_hold_one);
    pthread_rwlock_rdlock(&table_lock); /* waits for the table */
    KEEP(0);
    return unused;
}

NOINLINE static void *table_then_first(void *deadline)
{
    pthread_rwlock_wrlock(&table_lock);
    pthread_barrier_wait(&all_hold_one);
    if (deadline)
        pthread_mutex_timedlock(&first_lock, deadline);
    else
        pthread_mutex_lock(&first_lock); /* waits for the first */
    KEEP(0);
    return NULL;
}

NOINLINE static void *bystander(void *unused)
{
    pthread_mutex_lock(&first_lock);
    KEEP(0);
    return unused;
}

/* With an argument, one of the waits has a timeout, so there is no deadlock. */
static void cycle(void)
{
    struct timespec deadline = {time(NULL) + 1000};
    pthread_barrier_init(&all_hold_one, NULL, 4);
    start_thread(first_then_second, NULL);
    start_thread(second_then_table, NULL);
    start_thread(table_then_first, arguments[0] ? &deadline : NULL);
    pthread_barrier_wait(&all_hold_one);
    start_thread(bystander, NULL);
    wait_for_line();
}

NOINLINE static void *locks_twice(void *unused)
{
    pthread_mutex_lock(&first_lock);
    pthread_mutex_lock(&first_lock);
    KEEP(0);
    return unused;
}

/* After a line, another thread unlocks the mutex, as programs do that use one as a semaphore. */
static void relock(void)
{
    pthread_t thread = start_thread(locks_twice, NULL);
    wait_for_line();
    pthread_mutex_unlock(&first_lock);
    pthread_join(thread, NULL);
    wait_for_line();
}

/* ---- Correct locking ---- */

static atomic_bool is_over;

/* The order is reversed at times, but then with a try. */
static void *take_both(void *number)
{
    for (unsigned round = (unsigned)(uintptr_t)number; !is_over; round++) {
        pthread_mutex_lock(round % 4 ? &first_lock : &second_lock);
        bool has_both = (round % 4 ? pthread_mutex_lock(&second_lock) : pthread_mutex_trylock(&first_lock)) == 0;
        usleep(100);
        if (has_both)
            pthread_mutex_unlock(round % 4 ? &second_lock : &first_lock);
        pthread_mutex_unlock(round % 4 ? &first_lock : &second_lock);
    }
    return NULL;
}

/* usage: busy MILLISECONDS */
static void busy(void)
{
    pthread_t threads[6];
    for (uintptr_t i = 0; i < 6; i++)
        threads[i] = start_thread(take_both, (void *)i);
    usleep(1000 * (unsigned)atoi(arguments[0]));
    is_over = true;
    for (int i = 0; i < 6; i++)
        pthread_join(threads[i], NULL);
    puts("done");
}

SCENARIOS(SCENARIO(holders), SCENARIO(cycle), SCENARIO(relock), SCENARIO(busy))
