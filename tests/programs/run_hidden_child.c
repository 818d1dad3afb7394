/* Starts a child that cannot be recorded, in the way that the argument names, or is such a child. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void *volatile sink;

static void lose_blocks(void)
{
    for (int i = 0; i < 10; i++)
        sink = malloc(1000);
    sink = NULL;
}

/* The hooks do not see a raw fork, and its child has no image in which to note its exec. */
static pid_t start_unseen(const char *program, const char *how)
{
    pid_t pid = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (pid == 0)
        execle(program, program, how, NULL, (char *[]){NULL});
    return pid;
}

int main(int argc, char **argv)
{
    const char *how = argc > 1 ? argv[1] : "";
    if (strcmp(how, "system") == 0)
        return clearenv() || system("true");
    if (strcmp(how, "popen") == 0)
        return clearenv() || pclose(popen("true", "r"));
    if (strcmp(how, "raw-wait") == 0)
        return syscall(SYS_wait4, start_unseen(argv[0], "work"), NULL, 0, NULL) < 0;
    if (strcmp(how, "orphan") == 0)
        return start_unseen(argv[0], "") < 0;
    if (strcmp(how, "crash") == 0)
        abort();
    while (strcmp(how, "work") == 0 && clock() < CLOCKS_PER_SEC / 4)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    while (strcmp(how, "stay") == 0)
        pause();
    lose_blocks();
    if (strcmp(how, "raw-exit") == 0) {
#if defined(__x86_64__)
        __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
#else
        __asm__ volatile("mov x0, #0; mov x8, %0; svc #0" : : "i"(SYS_exit_group));
#endif
    }
}
