#include "runtime/next.h"

#include "runtime/heap/deep_binding.h"
#include "runtime/linkage.h"
#include "runtime/modules.h"
#include "runtime/os/dynsym.h"

struct next_functions next;
struct allocators allocators;
struct binding binding;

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

    struct definition hidden = dynsym_next("malloc");
    struct allocator *allocator =
        allocators_add(identify_allocator(hidden.module), hidden.module, module_range((uintptr_t)hidden.address));
#define RESOLVE(name) allocator->entries.name = (__typeof__(name) *)dynsym_next(#name).address;
    ALLOCATOR_ENTRIES(RESOLVE)
#undef RESOLVE

    deep_binding_init();
    const struct link_map *in_use = dynsym_first("malloc").module;
    /* An injected runtime can take the place of any library's malloc, but not of one in the executable. */
    binding.is_bypassed = linkage_is_late() ? !in_use || !in_use->l_prev : in_use != dynsym_own_module();
    allocator->is_used = !binding.is_bypassed;
    binding.follows_allocator = binding.is_bypassed && in_use && in_use->l_prev;
}
