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
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7; pxor %%xmm\\n, %%xmm\\n; .endr\n"
                     ".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11; xor %%\\r, %%\\r; .endr"
                     :
                     :
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "rcx", "rdx", "rsi", "rdi", "r8",
                       "r9", "r10", "r11");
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
