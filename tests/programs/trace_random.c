/* Calls, returns, jumps and switches fibers at random, and prints each call's stack as it knows it.
 * usage: trace_random SEED. The fibers start in a function that is not instrumented, as a library's do. */
#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#include "common.h"

#define UNTRACED __attribute__((no_instrument_function))

enum {
    FIBERS = 4,
    DEEPEST = 9,
    STACK_SIZE = 128 * 1024,
    STEPS = 20000
};

static struct fiber {
    ucontext_t context;
    char path[2 * DEEPEST + 2];
    jmp_buf landings[DEEPEST + 1];
} fibers[FIBERS], *current = fibers;

static unsigned seed;
static int steps;

static void a(int depth), b(int depth), c(int depth);

static NOINLINE UNTRACED void call_some(int depth)
{
    static void (*const functions[])(int) = {a, b, c};
    functions[rand_r(&seed) % 3](depth);
}

static NOINLINE UNTRACED void switch_fiber(void)
{
    struct fiber *from = current;
    current = &fibers[rand_r(&seed) % FIBERS];
    swapcontext(&from->context, &current->context);
}

/* Each function has a frame of another size, so that a position alone misleads. */
#define FUNCTION(name, size, callee)                                              \
    static NOINLINE void name(int depth)                                          \
    {                                                                             \
        char room[size];                                                          \
        KEEP(room);                                                               \
        strcpy(&current->path[2 * depth], ";" #name);                             \
        puts(current->path + 1);                                                  \
        _setjmp(current->landings[depth]);                                        \
        for (int choice; steps++ < STEPS && (choice = rand_r(&seed) % 20) > 4;) { \
            if (choice < 10 && depth < DEEPEST)                                   \
                callee(depth + 1);                                                \
            else if (choice < 15 && depth < DEEPEST)                              \
                call_some(depth + 1);                                             \
            else if (choice == 15)                                                \
                _longjmp(current->landings[rand_r(&seed) % (depth + 1)], 1);      \
            else                                                                  \
                switch_fiber();                                                   \
        }                                                                         \
    }

FUNCTION(a, 64, b)
FUNCTION(b, 200, b)
FUNCTION(c, 3000, a)

static UNTRACED void run(void)
{
    while (steps < STEPS)
        a(0);
    exit(0);
}

UNTRACED int main(int argc, char **argv)
{
    CHECK(argc == 2);
    seed = (unsigned)strtoul(argv[1], NULL, 10);
    for (int i = 1; i < FIBERS; i++) {
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE - 4096), .ss_size = STACK_SIZE - 4096};
        makecontext(&fibers[i].context, run, 0);
    }
    run();
}
