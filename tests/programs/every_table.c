/* Gives a recording something for each of its tables. usage: every_table churn|work */
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"
#include "sonde.h"

#define FOUR_TIMES(statement) statement statement statement statement

static void *volatile kept;

static NOINLINE void temporary(size_t size)
{
    void *block = malloc(size);
    KEEP(block);
    free(block);
}

/* Changes 128 stacks in every checkpoint until stdin closes: only a long history gets a keyframe. */
static NOINLINE void churn(void)
{
    kept = malloc(100000);
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 1) <= 0) {
        FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(temporary(8192); temporary(16384);)))
    }
}

static NOINLINE void grow(void)
{
    for (size_t size = 100; size <= 3000; size += 100)
        kept = realloc(kept, size);
}

static NOINLINE void lose_list(void)
{
    void **head = calloc(1, 48);
    *head = calloc(1, 200);
    KEEP(head);
}

static NOINLINE void lose_on_purpose(void)
{
    KEEP(calloc(1, 77));
}

static NOINLINE void *worker(void *unused)
{
    CHECK(sonde_label_set("role", "worker") == 0);
    lose_list();
    lose_on_purpose();
    spin_ms(40);
    usleep(100000);
    return unused;
}

static NOINLINE void *deadlock(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
    return unused;
}

static NOINLINE void measure(uint64_t repetition, const char *invalid)
{
    CHECK(sonde_phase_begin("steady", repetition, 10) == 0);
    for (int i = 0; i < 10; i++)
        temporary(64);
    if (invalid)
        sonde_phase_invalidate(invalid);
    sonde_phase_end();
}

/* This is called too often for each call to be kept. */
static NOINLINE void often(void)
{
    KEEP(thread_cpu_ns());
}

static NOINLINE void work(void)
{
    pid_t child = fork();
    if (child == 0) {
        temporary(500);
        lose_list(); /* the scan of a child is cautious, which makes a notice */
        _exit(3);
    }
    CHECK(waitpid(child, NULL, 0) == child);

    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, deadlock, NULL) == 0);
    CHECK(pthread_create(&thread, NULL, worker, NULL) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    grow();
    for (int i = 0; i < 2000; i++)
        often();
    measure(0, NULL);
    measure(1, "the checksum differs");
    usleep(600000);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    (strcmp(argv[1], "churn") == 0 ? churn : work)();
    return 0;
}
