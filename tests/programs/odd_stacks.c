/* Stacks that are hard to walk, or that have no room to spare. */
#include <alloca.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenario.h"

NOINLINE static void work(int milliseconds)
{
    spin_ms(milliseconds);
    free(kept(malloc(10)));
}

#ifdef __x86_64__
/* Counts down with a given value in the frame register, and has no CFI. */
void no_cfi(uintptr_t frame, long count);
__asm__(".text\n.type no_cfi, @function\nno_cfi: push %rbp\n mov %rdi, %rbp\n1: dec %rsi\n jnz 1b\n pop %rbp\n ret\n"
        ".size no_cfi, . - no_cfi");

static void junk_frame_pointer(void)
{
    uintptr_t loop[2] = {(uintptr_t)loop, (uintptr_t)junk_frame_pointer + 1};
    const uintptr_t junk[] = {1, 0x7000dead0000, (uintptr_t)loop};
    for (int i = 0; i < 3; i++)
        FOR_CPU_MS (60)
            no_cfi(junk[i], 1000000);
}
#else
static void junk_frame_pointer(void)
{
}
#endif

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static inline __attribute__((always_inline)) void copy_and_sort(int milliseconds)
{
    static int from[20000], to[20000];
    FOR_CPU_MS (milliseconds) {
        memcpy(kept(to), kept(from), sizeof to);
        qsort(to, sizeof to / sizeof *to, sizeof *to, compare);
    }
}

NOINLINE static void three_parts(void)
{
    copy_and_sort(300);
}

NOINLINE static void one_part(void)
{
    copy_and_sort(100);
}

static void through_libc(void)
{
    three_parts();
    one_part();
}

NOINLINE static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        work(100);
    KEEP(depth);
}

static void deep(void)
{
    recurse(atoi(arguments[0]));
}

/* `size` bytes between two guard pages, filled with junk. */
static char *guarded(size_t size)
{
    size_t page = (size_t)getpagesize(), rounded = (size + page - 1) / page * page;
    char *memory = mmap(NULL, rounded + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(memory + page, rounded, PROT_READ | PROT_WRITE) == 0);
    return memset(memory + page, 0x5a, rounded);
}

enum {
    FIBERS = 100,
    FIBER_STACK = 32768
};
static ucontext_t scheduler, contexts[FIBERS];

NOINLINE static void fiber_entry(int index)
{
    for (int round = 0; round < 2; round++) {
        work(1);
        swapcontext(&contexts[index], &scheduler);
    }
}

static void fibers(void)
{
    for (int i = 0; i < FIBERS; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = guarded(FIBER_STACK), .ss_size = FIBER_STACK};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], (void (*)(void))fiber_entry, 1, i);
    }
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < FIBERS; i++) {
            swapcontext(&scheduler, &contexts[i]);
            if (round == 2)
                munmap(contexts[i].uc_stack.ss_sp, FIBER_STACK);
        }
    }
}

NOINLINE static void handler(int signal)
{
    KEEP(signal);
    work(100);
}

NOINLINE static void spin_only(int signal)
{
    KEEP(signal);
    spin_ms(100);
}

NOINLINE static void raise_on_stack(void (*function)(int), size_t size)
{
    stack_t stack = {.ss_sp = size ? guarded(size) : NULL, .ss_size = size}, seen;
    CHECK(sigaltstack(NULL, &seen) == 0 && seen.ss_flags == SS_DISABLE);
    struct sigaction action = {.sa_handler = function, .sa_flags = size ? SA_ONSTACK : 0}, reported;
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    CHECK(!size || sigaltstack(&stack, NULL) == 0);
    CHECK(sigaction(SIGUSR1, NULL, &reported) == 0 && reported.sa_mask.__val[0] == 0);
    raise(SIGUSR1);
    CHECK(sigaltstack(NULL, &seen) == 0 && seen.ss_sp == stack.ss_sp && seen.ss_size == size);
}

static void in_handler(void)
{
    raise_on_stack(handler, strtoul(arguments[0], NULL, 10));
}

static void tight_signal_stack(void)
{
    work(1);
    raise_on_stack(spin_only, signal_frame_size() + 1024);
    work(100);
}

NOINLINE static void *nearly_full(void *room)
{
    work(0);
    pthread_attr_t attributes;
    void *low;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &low, &size);
    KEEP(alloca((size_t)((char *)__builtin_frame_address(0) - (char *)low) - (size_t)room));
    if ((size_t)room >= 4096)
        work(100);
    else
        spin_only(0);
    return NULL;
}

static void minimal_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN);
    CHECK(pthread_create(&thread, &attributes, nearly_full, (void *)strtoul(arguments[0], NULL, 10)) == 0);
    join_threads(&thread, 1);
}

NOINLINE static void in_vdso(void)
{
    struct timespec now;
    FOR_CPU_MS (150)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

SCENARIOS(SCENARIO(junk_frame_pointer), SCENARIO(through_libc), SCENARIO(deep), SCENARIO(fibers), SCENARIO(in_handler),
          SCENARIO(tight_signal_stack), SCENARIO(minimal_stack), SCENARIO(in_vdso))
