/* What the leak programs share: running one named case, and leaving no stale pointer behind. */
#pragma once

#include <string.h>

#include "common.h"

struct leak_case {
    const char *name;
    void (*run)(void);
};

NOINLINE static void wipe_stack(void)
{
    char junk[32 * 1024];
    memset(junk, 0, sizeof junk);
    KEEP(junk);
#ifdef __x86_64__
    __asm__ volatile("pxor %%xmm0, %%xmm0; pxor %%xmm1, %%xmm1; xor %%r8d, %%r8d; xor %%r9d, %%r9d"
                     :
                     :
                     : "xmm0", "xmm1", "r8", "r9");
#endif
}

static inline int run_case(const struct leak_case *cases, int argc, char **argv)
{
    CHECK(argc >= 2);
    for (; strcmp(cases->name, argv[1]) != 0; cases++)
        CHECK(cases[1].name);
    cases->run();
    wipe_stack();
    return 0;
}
