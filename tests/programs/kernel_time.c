/* Spends its time in the kernel, in two system calls that pthread_cancel() could interrupt. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "common.h"

#define TIME_EACH_NS 200000000

static char buffer[1 << 16];

static NOINLINE void load(int fd)
{
    for (int64_t end = thread_cpu_ns() + TIME_EACH_NS; thread_cpu_ns() < end;)
        CHECK(read(fd, buffer, sizeof buffer) > 0);
}

static NOINLINE void store(int fd)
{
    for (int64_t end = thread_cpu_ns() + TIME_EACH_NS; thread_cpu_ns() < end;)
        CHECK(write(fd, buffer, sizeof buffer) > 0);
}

static void *do_nothing(void *argument)
{
    return argument;
}

int main(void)
{
    /* glibc takes a shorter way into the kernel until a process has had a second thread. */
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    int fd = open("/dev/urandom", O_RDWR);
    load(fd);
    store(fd);
    return 0;
}
