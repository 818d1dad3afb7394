/* Threads that hammer malloc, dlopen, fork and signals, and check every result, until SIGTERM.
 *
 *     inject_hammer PLUGIN busy|forking|waiting|alone
 *
 * With "busy" no thread ever waits for long, so an injection has to stop one in mid-work. "forking" adds the thread
 * that forks. With "waiting" yet another
 * sits in epoll_wait(). With "alone" there is only the thread that checks its registers. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static _Atomic int is_ending;
static _Atomic long signals_handled;
static int ending_pipe[2];

static void *hammer_malloc(void *seed)
{
    uint64_t random = (uintptr_t)seed;
    unsigned char *blocks[64] = {0};
    size_t sizes[64] = {0};
    while (!is_ending) {
        size_t slot = next_random(&random) % 64, size = 1 + next_random(&random) % (slot ? 2000 : 300000);
        for (size_t i = 0; i < sizes[slot] && i < 200; i++)
            CHECK(blocks[slot][i] == slot);
        if (size % 2) {
            free(blocks[slot]);
            blocks[slot] = NULL;
        }
        CHECK((blocks[slot] = realloc(blocks[slot], sizes[slot] = size)));
        memset(blocks[slot], (int)slot, size < 200 ? size : 200);
    }
    return NULL;
}

static void *hammer_dlopen(void *path)
{
    while (!is_ending) {
        void *plugin = dlopen(path, RTLD_LAZY);
        CHECK(plugin && !dlsym(plugin, "missing"));
        for (int i = 0; i < 20000; i++)
            KEEP(i);
        const char *message = dlerror();
        CHECK(message && strstr(message, "missing"));
        ((void (*)(void))dlsym(plugin, "plugin_leak"))();
        CHECK(dlclose(plugin) == 0);
    }
    return NULL;
}

static void *hammer_fork(void *unused)
{
    for (int round = 0; !is_ending; round++) {
        pid_t child = fork();
        if (child == 0) {
            free(kept(malloc(100)));
            _exit(round % 100);
        }
        int status;
        CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
              WEXITSTATUS(status) == round % 100);
    }
    return unused;
}

static void on_signal(int signal)
{
    if (signal == SIGTERM)
        is_ending = 1;
    else
        signals_handled++;
    for (int i = 0; i < 2000; i++)
        KEEP(i);
}

/* Real-time signals are queued, so each one must be handled exactly once. */
static void *hammer_signals(void *victim)
{
    long sent = 0;
    while (!is_ending) {
        if (sent - signals_handled < 4)
            sent += pthread_kill(*(pthread_t *)victim, SIGRTMIN) == 0;
        else
            sched_yield();
    }
    while (signals_handled < sent)
        sched_yield();
    CHECK(signals_handled == sent);
    return NULL;
}

static void *wait_for_end(void *unused)
{
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, ending_pipe[0], &event) == 0);
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1 && is_ending);
    return unused;
}

/* Spins with the value in the scratch registers, in the vector and x87 registers and all over the red zone, and with
 * the carry and direction flags set. Returns 0 if all of that is still so. */
uint64_t spin_with_known_state(uint64_t value);
__asm__(".text\n"
        "spin_with_known_state:\n"
        ".cfi_startproc\n"
        ".irp register, rax, rdx, rsi, r8, r9, r10, r11\n mov %rdi, %\\register\n .endr\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "  movq %rdi, %xmm\\n\n vinsertf128 $1, %xmm\\n, %ymm\\n, %ymm\\n\n mov %rdi, -8 - 8 * \\n(%rsp)\n"
        ".endr\n"
        "fildq -8(%rsp)\n std\n stc\n mov $100000, %ecx\n"
        "1: dec %ecx\n jnz 1b\n"
        "setnc %cl\n"
        ".irp register, rax, rdx, rsi, r8, r9, r10, r11\n xor %rdi, %\\register\n or %\\register, %rcx\n .endr\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "  vextractf128 $1, %ymm\\n, %xmm\\n\n movq %xmm\\n, %rax\n xor %rdi, %rax\n or %rax, %rcx\n"
        "  mov -8 - 8 * \\n(%rsp), %rax\n xor %rdi, %rax\n or %rax, %rcx\n"
        ".endr\n"
        "fistpq -8(%rsp)\n xor -8(%rsp), %rdi\n or %rdi, %rcx\n"
        "lea -16(%rsp), %rsi\n lodsb\n sub %rsp, %rsi\n add $17, %rsi\n or %rsi, %rcx\n cld\n"
        "mov %rcx, %rax\n vzeroupper\n ret\n"
        ".cfi_endproc\n");

static void check_own_state(const sigset_t *mask)
{
    for (uint64_t value = 0x0123456789abcdef; !is_ending; value++) {
        errno = EDOM;
        CHECK(spin_with_known_state(value) == 0 && errno == EDOM);
        sigset_t now;
        pthread_sigmask(SIG_BLOCK, NULL, &now);
        CHECK(memcmp(&now, mask, sizeof(uint64_t)) == 0);
    }
}

int main(int argc, char **argv)
{
    (void)arguments;
    CHECK(argc == 3 && pipe(ending_pipe) == 0);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_signal}, NULL);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);

    pthread_t self = pthread_self(), threads[6];
    int count = 0;
    if (strcmp(argv[2], "alone") != 0) {
        threads[count++] = start_thread(hammer_malloc, (void *)1);
        threads[count++] = start_thread(hammer_malloc, (void *)2);
        threads[count++] = start_thread(hammer_dlopen, argv[1]);
        threads[count++] = start_thread(hammer_signals, &self);
        if (strcmp(argv[2], "busy") != 0)
            threads[count++] = start_thread(hammer_fork, NULL);
    }
    if (strcmp(argv[2], "waiting") == 0)
        threads[count++] = start_thread(wait_for_end, NULL);
    sigdelset(&mask, SIGTERM);
    sigaddset(&mask, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    puts("ready");
    fflush(stdout);
    check_own_state(&mask);
    close(ending_pipe[1]);
    join_threads(threads, count);
    puts("done");
}
