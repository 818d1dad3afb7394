/* A plugin. -DNAME and -DLEAK make variants with the same layout. */
#include <dlfcn.h>

#include "common.h"

#ifndef NAME
#define NAME plugin_x
#define LEAK 1
#endif

static _Thread_local char local[64];
static int *unload_count;

NOINLINE static void NAME(int milliseconds)
{
    spin_ms(milliseconds);
    for (int i = 0; i < 10; i++)
        KEEP(malloc(LEAK));
}

NOINLINE void plugin_work(int milliseconds)
{
    NAME(milliseconds);
}

void plugin_touch(int *counter)
{
    local[0]++;
    KEEP(local);
    unload_count = counter;
    KEEP(malloc(1));
}

void *plugin_swap(void *block)
{
    void *other = malloc(100);
    free(block);
    return other;
}

NOINLINE void *plugin_open(const char *name)
{
    return dlopen(name, RTLD_NOW);
}

__attribute__((destructor)) static void on_unload(void)
{
    if (unload_count)
        ++*unload_count;
}
