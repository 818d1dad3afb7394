/* Starts processes in every way. Each allocates a size of its own, so that a test can tell whose books it is in. */
#include "common.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static NOINLINE void *hold(size_t size)
{
    void *block = malloc(size);
    KEEP(block);
    return block;
}

static void reap(pid_t child)
{
    CHECK(child > 0 && waitpid(child, NULL, 0) == child);
}

static void family(char *self)
{
    void *inherited = hold(1000);
    pid_t child = fork();
    if (child == 0) {
        free(inherited);
        hold(2000);
        _exit(2);
    }
    reap(child);
    if ((child = fork()) == 0) {
        hold(3000);
        raise(SIGKILL);
    }
    reap(child);
    if ((child = vfork()) == 0) {
        execl(self, self, "leaf", "4000", NULL);
        _exit(127);
    }
    reap(child);
    CHECK(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "leaf", "5000", NULL}, environ) == 0);
    reap(child);
    execl(self, self, "leaf", "6000", NULL);
}

/* Does all that a daemon does, and works on once its first process has gone. */
static void become_daemon(void)
{
    pid_t first = getpid();
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    if (fork())
        return;
    setsid();
    CHECK(chdir("/") == 0 && clearenv() == 0);
    CHECK(getuid() != 0 || (setgid(65534) == 0 && setuid(65534) == 0));
    if (fork())
        _exit(0);
    while (getpgid(first) >= 0)
        usleep(1000);
    hold(open("/dev/null", O_RDONLY) == 0 ? 7000 : 1);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "family") == 0)
        family(argv[0]);
    else if (strcmp(argv[1], "daemon") == 0)
        become_daemon();
    else
        hold(strtoul(argv[2], NULL, 10));
    return 0;
}
