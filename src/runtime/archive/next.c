/* next.h for libsonde.a. The linker's --wrap=NAME sends the program's calls to the hooks, and gives the functions that
 * they hide as __real_NAME. */
#include "runtime/next.h"

#include <sys/auxv.h>

#include "runtime/modules.h"
#include "runtime/os/dynsym.h"

#define DECLARE_REAL(name) extern __typeof__(name) __real_##name;
NEXT_FUNCTIONS(DECLARE_REAL)
ALLOCATOR_ENTRIES(DECLARE_REAL)

/* Not every allocator has these, and asking for one would bring glibc's allocator into a static program as well. */
#pragma weak __real_memalign
#pragma weak __real_valloc
#pragma weak __real_pvalloc

extern __typeof__(malloc) __libc_malloc __attribute__((weak));

/* These are filled from the start, since a static libc allocates before the runtime can set itself up. */
#define POINT_TO_REAL(name) .name = __real_##name,
struct next_functions next = {NEXT_FUNCTIONS(POINT_TO_REAL)};
struct allocators allocators = {.items[0].entries = {ALLOCATOR_ENTRIES(POINT_TO_REAL)}};
struct binding binding;

static enum region_allocator identify_allocator(void)
{
    if (dynsym_first("mallctl").address)
        return REGION_ALLOCATOR_JEMALLOC;
    if (dynsym_first("tc_malloc").address == (void *)__real_malloc)
        return REGION_ALLOCATOR_TCMALLOC;
    if (dynsym_first("mi_malloc").address)
        return REGION_ALLOCATOR_MIMALLOC;
    return __real_malloc == __libc_malloc ? REGION_ALLOCATOR_GLIBC : REGION_ALLOCATOR_OTHER;
}

extern void *operator_new(size_t size) __asm__("_Znwm") __attribute__((weak));
extern void operator_delete(void *block) __asm__("_ZdlPv") __attribute__((weak));

static volatile bool malloc_was_called;

static void *spy_on_malloc(size_t size)
{
    malloc_was_called = true;
    return __real_malloc(size);
}

/* These allocators bring an operator new of their own, which the linker may have chosen over the standard library's. */
static bool new_bypasses_malloc(void)
{
    enum region_allocator family = malloc_allocator.family;
    if (family == REGION_ALLOCATOR_GLIBC || family == REGION_ALLOCATOR_OTHER || !operator_new || !operator_delete)
        return false;
    malloc_allocator.entries.malloc = spy_on_malloc;
    operator_delete(operator_new(1));
    malloc_allocator.entries.malloc = __real_malloc;
    return !malloc_was_called;
}

void next_resolve(void)
{
    /* An allocator that is linked into the executable cannot be told from the program by its addresses. */
    struct address_range range = module_range((uintptr_t)__real_malloc);
    allocators_add(identify_allocator(), NULL,
                   range_holds(range, (uintptr_t)next_resolve) ? (struct address_range){0} : range);
    binding.misses_calls = getauxval(AT_BASE) || new_bypasses_malloc();
}
