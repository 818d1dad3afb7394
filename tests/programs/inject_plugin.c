/* A plugin that leaks 50 bytes as it is loaded, and 700 when it is called. */
#include "common.h"

#ifndef LEAK
#define LEAK leak_in_plugin
#endif

__attribute__((constructor)) NOINLINE static void leak_at_load(void)
{
    KEEP(malloc(50));
}

NOINLINE static void LEAK(void)
{
    KEEP(malloc(700));
}

NOINLINE void plugin_leak(void)
{
    LEAK();
}
