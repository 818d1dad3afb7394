/* The hooks on the functions of an allocator that has been patched. One hook serves many functions, and learns from its
 * context which one was called. */
#pragma once

#include "region/plans.h"
#include "runtime/heap/allocator.h"
#include "runtime/patch/patcher.h"

/* Every argument and result of an allocator's functions is an integer or a pointer, so one type fits them all. */
typedef uintptr_t entry_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct entry_hook {
    entry_function *original;
    struct allocator *allocator;
    /* This holds most of the allocator's code, and may hold some of the program's. */
    struct address_range nearby_code;
    struct region_signature signature;
    uint8_t allocator_index;
    _Atomic bool is_used;
};

/* Says how the function is to be redirected. The context must last as long as the patch. */
struct patch_hook hooks_patched_choose(struct entry_hook *context, const struct region_patch *patch);
