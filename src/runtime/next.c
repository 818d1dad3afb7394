#include "runtime/next.h"

#include "runtime/modules.h"
#include "runtime/os/dynsym.h"

struct next_functions next;

static enum region_allocator identify_allocator(const struct link_map *module)
{
    /* The others export glibc's internal names too, so it is told by one that only libc has. */
    static const struct {
        char symbol[24];
        enum region_allocator allocator;
    } signs[] = {
        {"gnu_get_libc_version", REGION_ALLOCATOR_GLIBC},
        {"mallctl", REGION_ALLOCATOR_JEMALLOC},
        {"tc_malloc", REGION_ALLOCATOR_TCMALLOC},
        {"mi_malloc", REGION_ALLOCATOR_MIMALLOC},
    };
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (dynsym_in(module, signs[i].symbol).address)
            return signs[i].allocator;
    return REGION_ALLOCATOR_OTHER;
}

void next_resolve(void)
{
#define RESOLVE(name) next.name = (__typeof__(next.name))dynsym_next(#name).address;
    NEXT_FUNCTIONS(RESOLVE)
#undef RESOLVE

    next.allocator = identify_allocator(dynsym_next("malloc").module);
    next.allocator_code = module_range((uintptr_t)next.malloc);
    next.is_glibc = next.allocator == REGION_ALLOCATOR_GLIBC;
    const struct link_map *in_use = dynsym_first("malloc").module;
    if (in_use != dynsym_own_module()) {
        next.allocator = REGION_ALLOCATOR_BUILT_IN;
        next.follows_allocator = in_use && in_use->l_prev;
    }
}
