/* For a build with a sanitizer. It leaks through each way into the allocator, from functions that a suppression names,
 * and has the loader allocate a plugin's thread-local storage, which the sanitizer forgives by its caller. */
#include <dlfcn.h>
#include <malloc.h>

#include "common.h"

#define LEAK(name, call)                     \
    NOINLINE static void known_leak_##name() \
    {                                        \
        KEEP(call);                          \
    }

static void *aligned;

LEAK(malloc, malloc(777))
LEAK(calloc, calloc(7, 111))
LEAK(realloc, realloc(malloc(1), 777))
LEAK(memalign, memalign(64, 777))
LEAK(posix_memalign, posix_memalign(&aligned, 64, 777) + (long)(aligned = nullptr))
LEAK(new, new long[100])

int main(int argc, char **argv)
{
    for (int round = 0; round < 3; round++) {
        known_leak_malloc();
        known_leak_calloc();
        known_leak_realloc();
        known_leak_memalign();
        known_leak_posix_memalign();
        known_leak_new();
    }
    void *plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : nullptr;
    CHECK(plugin);
    ((void (*)(int *))dlsym(plugin, "plugin_touch"))(nullptr);
    puts("done");
}
