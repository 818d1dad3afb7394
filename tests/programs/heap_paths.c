/* Allocates along seeded random call paths, and prints how often it took each, as folded stacks.
 *
 * The frames are made to fool a walk that reuses too much: `a` and `b` have the same size, `stretch` makes different
 * callers meet at one stack pointer, and `aligned` needs a CFI expression. With -DORACLE the names come from libunwind
 * and not from the program's own books. */
#include <alloca.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "scenario.h"

#ifdef ORACLE
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#endif

#ifndef MOST_DEPTH
#define MOST_DEPTH 40
#endif
#ifndef LEAST_DEPTH
#define LEAST_DEPTH 0
#endif
#ifndef ROUNDS
#define ROUNDS 100000
#endif
#ifndef ALIGNED_ONE_IN
#define ALIGNED_ONE_IN 64
#endif

enum {
    PATHS = 600,
    FRAME_KINDS = 6
};

static struct path {
    int depth, kinds[MOST_DEPTH];
    long count;
    char text[MOST_DEPTH * 12];
} paths[PATHS], *path;

static uint64_t state;
static void (*const frames[FRAME_KINDS])(int);

NOINLINE void leaf(void)
{
    free(kept(malloc(8)));
#ifdef ORACLE
    void *addresses[2 * MOST_DEPTH];
    Dl_info info;
    for (int i = path->count ? 0 : unw_backtrace(addresses, 2 * MOST_DEPTH); i-- > 0;) {
        const char *name = dladdr((char *)addresses[i] - 1, &info) && info.dli_sname ? info.dli_sname : "";
        if (path->text[0] || strcmp(name, "take_paths") == 0)
            strcat(strcat(path->text, path->text[0] ? ";" : ""), name);
    }
#endif
    path->count++;
}

#define GO_ON(level) ((level) == path->depth ? leaf() : frames[path->kinds[level]]((level) + 1))

NOINLINE void a(int depth)
{
    GO_ON(depth);
}

NOINLINE void b(int depth)
{
    GO_ON(depth);
}

NOINLINE void big(int depth)
{
    char untouched[200];
    KEEP(untouched);
    GO_ON(depth);
}

NOINLINE void stretch(int depth)
{
    KEEP(alloca((uintptr_t)__builtin_frame_address(0) % 512 + 16));
    GO_ON(depth);
}

NOINLINE void jitter(int depth)
{
    KEEP(alloca(16 * (1 + next_random(&state) % 3)));
    GO_ON(depth);
}

NOINLINE void aligned(int depth)
{
    _Alignas(64) char line[64];
    KEEP(line);
    KEEP(alloca(depth + 1));
    GO_ON(depth);
}

static void (*const frames[FRAME_KINDS])(int) = {a, b, big, stretch, jitter, aligned};

/* Most paths are a prefix of an earlier one with a new end or one frame changed, as in real programs. */
static void invent(struct path *invented, int earlier)
{
    if (earlier)
        *invented = paths[next_random(&state) % earlier];
    int from = invented->depth ? (int)(next_random(&state) % invented->depth) : 0;
    if (!earlier || next_random(&state) % 2)
        invented->depth = from + 1 + (int)(next_random(&state) % (MOST_DEPTH - from) / 2);
    if (invented->depth < LEAST_DEPTH)
        invented->depth = LEAST_DEPTH + (int)(next_random(&state) % (MOST_DEPTH - LEAST_DEPTH));
    invented->kinds[from] =
        (int)(next_random(&state) % ALIGNED_ONE_IN ? next_random(&state) % (FRAME_KINDS - 1) : FRAME_KINDS - 1);
}

enum {
    TURNS = 500
};

NOINLINE void take_paths(void)
{
    for (int i = 0; i < ROUNDS / TURNS; i++) {
        path = &paths[next_random(&state) % (i % 2 ? PATHS : 20)];
        GO_ON(0);
    }
}

#ifdef ON_FIBERS
/* Each fiber's stack overlaps where the previous one's was, and the memory above it is no longer readable. */
static void take_turn(void)
{
    enum {
        PAGE = 64 << 10,
        SIZE = 8 * PAGE
    };
    static char *memory;
    if (!memory)
        memory = mmap(NULL, SIZE + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t size = SIZE + next_random(&state) % 2 * 16 * (next_random(&state) % 64);
    CHECK(mprotect(memory + SIZE, PAGE, size > SIZE ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
    ucontext_t fiber, caller;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory, .ss_size = size};
    fiber.uc_link = &caller;
    makecontext(&fiber, take_paths, 0);
    swapcontext(&caller, &fiber);
}
#else
#define take_turn take_paths
#endif

NOINLINE int main(int argc, char **argv)
{
    state = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    for (int i = 0; i < PATHS; i++)
        invent(&paths[i], i);
    for (int i = 0; i < TURNS; i++)
        take_turn();
    for (path = paths; path < paths + PATHS; path++) {
#ifndef ORACLE
        static const char *const names[FRAME_KINDS] = {"a;", "b;", "big;", "stretch;", "jitter;", "aligned;"};
        strcpy(path->text, "take_paths;");
        for (int i = 0; i < path->depth; i++)
            strcat(path->text, names[path->kinds[i]]);
        strcat(path->text, "leaf");
#endif
        if (path->count)
            printf("%s %ld\n", path->text, path->count);
    }
    return 0;
}
