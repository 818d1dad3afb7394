/* What the patcher needs of a CPU. */
#pragma once

#include "runtime/patch/patcher.h"

enum {
    PATCH_STUB_SIZE = 32
};

/* How far the jump that is written into a function can reach, in either direction. */
extern const uintptr_t patch_arch_reach;

void patch_arch_write_stub(uint8_t stub[PATCH_STUB_SIZE], const struct patch_hook *hook);

/* Fills a field of a trampoline with the way to `target`. Returns false if that is out of reach. */
bool patch_arch_fix(uint8_t *trampoline, const struct region_fixup *fixup, uintptr_t target);

/* Replaces the moved bytes, which start at `site`, by a jump to the stub. */
void patch_arch_write_jump(uint8_t *site, const struct region_patch *patch, uintptr_t stub);

/* The flags of mprotect() that the function's page must keep, beyond those of its segment. */
int patch_arch_protection(const struct region_patch *patch);

bool patch_arch_has_shadow_stack(void);
