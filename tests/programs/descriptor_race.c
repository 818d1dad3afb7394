/* Programs that reuse a low descriptor number all the time, while the runtime has reasons to open one. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "scenario.h"

enum {
    CONTESTED = 3
};

static int file;
static atomic_bool is_done;

NOINLINE static void right(long path, int depth);

NOINLINE static void left(long path, int depth)
{
    if (depth)
        (path & 1 ? right : left)(path >> 1, depth - 1);
    else
        free(kept(malloc(8)));
}

NOINLINE static void right(long path, int depth)
{
    left(path, depth);
}

/* Each allocation has a new stack, so the runtime needs more and more shared memory. */
static void *make_stacks(void *unused)
{
    for (long path = 0; path < atol(arguments[0]); path++)
        left(path, 20);
    is_done = 1;
    return unused;
}

static void open_file(void)
{
    int first = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    file = fcntl(first, F_DUPFD, 100);
    CHECK(close(first) == 0 && write(file, "hello", 5) == 5);
}

static void check_file(void)
{
    struct stat status;
    CHECK(fstat(file, &status) == 0 && status.st_size == 5 && lseek(file, 0, SEEK_CUR) == 5);
    CHECK(!(fcntl(file, F_GETFL) & O_ASYNC));
}

/* No other thread of the program opens anything, so the number is free each time, and stays this file. */
static void reuse_number(int unused)
{
    KEEP(unused);
    CHECK(fcntl(CONTESTED, F_GETFD) == -1);
    CHECK(dup2(file, CONTESTED) == CONTESTED && lseek(CONTESTED, 0, SEEK_CUR) == 5 && close(CONTESTED) == 0);
}

static void in_another_thread(void)
{
    open_file();
    close(CONTESTED);
    pthread_t thread = start_thread(make_stacks, NULL);
    while (!is_done)
        reuse_number(0);
    join_threads(&thread, 1);
    check_file();
}

static void in_a_handler(void)
{
    open_file();
    close(CONTESTED);
    signal(SIGALRM, reuse_number);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    make_stacks(NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    check_file();
}

SCENARIOS(SCENARIO(in_another_thread), SCENARIO(in_a_handler))
