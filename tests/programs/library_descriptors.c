/* Dumps to paths that name the program's own descriptors, and dumps beside a thread that replaces descriptors. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "library.h"

static NOINLINE void hold(void)
{
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    KEEP(malloc(1234));
}

/* Arguments: a descriptor's number, and a path for it. The file "out" gets a line, a dump, a listing and a line. */
static void to_file(void)
{
    int number = atoi(arguments[0]), out = fcntl(STDOUT_FILENO, F_DUPFD, 200);
    int opened = open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600), file = fcntl(opened, F_DUPFD, 200);
    CHECK(close(opened) == 0 && dup3(file, number, O_CLOEXEC) == number);
    char path[64];
    snprintf(path, sizeof path, arguments[1], getpid());
    hold();
    CHECK(write(number, "before\n", 7) == 7 && sonde_dump(path, "folded", "live") == 0);
    CHECK(sonde_dump_leaks(path, SONDE_DUMP_LIVE) == 1 && write(number, "after\n", 6) == 6);
    dup2(out, STDOUT_FILENO);
}

static void check_dump_through(const int ends[2])
{
    char path[32], text[4096] = "";
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    CHECK(sonde_dump(path, NULL, "live") == 0 && read(ends[0], text, sizeof text - 1) > 0);
    CHECK(strstr(text, "hold 1234\n"));
    CHECK(close(ends[1]) == 0 && read(ends[0], text, 1) == 0);
    CHECK(sonde_dump(path, NULL, "live") == -EBADF && close(ends[0]) == 0);
}

static void to_pipes_and_sockets(void)
{
    int ends[2];
    hold();
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    check_dump_through(ends);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    check_dump_through(ends);
    CHECK(sonde_dump("/dev/stdin", NULL, "live") == -EBADF && sonde_dump("/dev/fd/3", NULL, "live") == -EBADF);
}

enum {
    CONTESTED = 8 /* descriptors from 3 up */
};

/* Nobody else may close one of these descriptors, or write to it. */
static void *replace_descriptors(void *stop)
{
    int opened = open("mine", O_RDWR | O_CREAT, 0600), mine = fcntl(opened, F_DUPFD, 200);
    CHECK(close(opened) == 0);
    while (!*(atomic_bool *)stop) {
        for (int fd = 3; fd < 3 + CONTESTED; fd++)
            CHECK(dup2(mine, fd) == fd);
        usleep(100);
        for (int fd = 3; fd < 3 + CONTESTED; fd++)
            CHECK(close(fd) == 0);
        usleep(100);
    }
    struct stat file;
    CHECK(fstat(mine, &file) == 0 && file.st_size == 0);
    return NULL;
}

static void beside_dup2(void)
{
    atomic_bool stop = false;
    hold();
    pthread_t thread = start_thread(replace_descriptors, &stop);
    for (int i = 0; i < 10; i++)
        dump("raced", "live");
    stop = true;
    join_threads(&thread, 1);
}

SCENARIOS(SCENARIO(to_file), SCENARIO(to_pipes_and_sockets), SCENARIO(beside_dup2))
