/* Programs that do their real work where Sonde cannot see it. With "wait" as its last argument, a scenario then stays
 * until its input ends. */
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scenario.h"

enum {
    HIDDEN_BYTES = 64 << 20
};

static void linger(void)
{
    if (!arguments[0] || strcmp(arguments[0], "wait") != 0)
        return;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
    CHECK(read(STDIN_FILENO, &(char){0}, 1) == 0);
}

static NOINLINE void lose_a_block(void)
{
    KEEP(malloc(100000));
}

static void second_libc(void)
{
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(libc);
    void *(*other_malloc)(size_t) = dlsym(libc, "malloc");
    KEEP(other_malloc(HIDDEN_BYTES));
    linger();
}

static void nothing_hidden(void)
{
    lose_a_block();
    linger();
}

static void killed(void)
{
    lose_a_block();
    raise(SIGKILL);
}

static void raw_exit(void)
{
    lose_a_block();
    __asm__ volatile(
#ifdef __x86_64__
        "mov $231, %eax; xor %edi, %edi; syscall"
#else
        "mov x8, #94; mov x0, #0; svc #0"
#endif
    );
}

static atomic_int raw_thread_is_done;

static int spin_unseen(void *argument)
{
    (void)argument;
    spin_ms(300);
    raw_thread_is_done = 1;
    return 0;
}

static void raw_thread(void)
{
    static _Alignas(16) char stack[1 << 16];
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
    CHECK(clone(spin_unseen, stack + sizeof stack, flags, NULL) > 0);
    while (!raw_thread_is_done)
        usleep(10000);
}

static void shell_after_clearenv(void)
{
    CHECK(clearenv() == 0);
    CHECK(system("true") == 0);
}

SCENARIOS(SCENARIO(nothing_hidden), SCENARIO(second_libc), SCENARIO(killed), SCENARIO(raw_exit), SCENARIO(raw_thread),
          SCENARIO(shell_after_clearenv))
