/* Allocates along seeded random call paths, and prints how often it took each, as folded stacks.
 *
 * The frames are made to fool a walk that reuses too much: `a` and `b` have the same size, `stretch` makes different
 * callers meet at one stack pointer, and `aligned` needs a CFI expression. With -DORACLE the names come from libunwind
 * and not from the program's own books. */
#include <alloca.h>

#include "scenario.h"

#ifdef ORACLE
#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#endif

#ifndef MOST_DEPTH
#define MOST_DEPTH 40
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
        if (path->text[0] || strcmp(name, "main") == 0)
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
    invented->kinds[from] =
        (int)(next_random(&state) % ALIGNED_ONE_IN ? next_random(&state) % (FRAME_KINDS - 1) : FRAME_KINDS - 1);
}

NOINLINE int main(int argc, char **argv)
{
    state = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    for (int i = 0; i < PATHS; i++)
        invent(&paths[i], i);
    for (int i = 0; i < 100000; i++) {
        path = &paths[next_random(&state) % (i % 2 ? PATHS : 20)];
        GO_ON(0);
    }
    for (path = paths; path < paths + PATHS; path++) {
#ifndef ORACLE
        static const char *const names[FRAME_KINDS] = {"a;", "b;", "big;", "stretch;", "jitter;", "aligned;"};
        strcpy(path->text, "main;");
        for (int i = 0; i < path->depth; i++)
            strcat(path->text, names[path->kinds[i]]);
        strcat(path->text, "leaf");
#endif
        if (path->count)
            printf("%s %ld\n", path->text, path->count);
    }
    return 0;
}
