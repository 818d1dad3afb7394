/* Linked statically, so that only perf events can sample it. Usage: no_runtime SCENE. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

static NOINLINE void *light(void *argument)
{
    spin_ms(200);
    return argument;
}

static NOINLINE void *heavy(void *argument)
{
    spin_ms(600);
    return argument;
}

static NOINLINE void *starts_another(void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, heavy, NULL) == 0);
    pthread_join(thread, NULL);
    return argument;
}

static NOINLINE void after_exec(void)
{
    spin_ms(200);
}

static NOINLINE void until_told(void)
{
    puts("ready");
    fflush(stdout);
    getchar();
    spin_ms(500);
    puts("done");
    fflush(stdout);
    getchar();
}

/* Runs a command as a container's default filter would. */
static void without_perf_events(char **command)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    execv(command[0], command);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    if (strcmp(argv[1], "threads") == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, starts_another, NULL) == 0);
        light(NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "exec") == 0) {
        light(NULL);
        execl(argv[0], argv[0], "after-exec", NULL);
    } else if (strcmp(argv[1], "after-exec") == 0) {
        after_exec();
    } else if (strcmp(argv[1], "told") == 0) {
        until_told();
    } else if (strcmp(argv[1], "filtered") == 0) {
        without_perf_events(argv + 2);
    }
    return 0;
}
