#include "runtime/heap/allocator.h"

#include <string.h>

#include "runtime/os/dynsym.h"

enum {
    GLIBC_SPACING_BITS = 5, /* Its smallest chunk has 32 bytes. blocks_add() copes if that ever changes. */
};

static void find_controls(struct allocator_controls *controls, enum region_allocator family,
                          const struct link_map *module)
{
#define FIND(member, name) controls->member = (__typeof__(controls->member))dynsym_in(module, name).address
    if (family == REGION_ALLOCATOR_GLIBC) {
        FIND(mallinfo2, "mallinfo2");
        FIND(mallinfo, "mallinfo");
        FIND(malloc_trim, "malloc_trim");
    } else if (family == REGION_ALLOCATOR_JEMALLOC) {
        FIND(mallctl, "mallctl");
    } else if (family == REGION_ALLOCATOR_TCMALLOC) {
        FIND(get_property, "MallocExtension_GetNumericProperty");
        FIND(release_free_memory, "MallocExtension_ReleaseFreeMemory");
    } else if (family == REGION_ALLOCATOR_MIMALLOC) {
        FIND(mi_process_info, "mi_process_info");
        FIND(mi_collect, "mi_collect");
    }
#undef FIND
}

struct allocator *allocators_add(enum region_allocator family, const struct link_map *module,
                                 struct address_range range)
{
    if (allocators.count == MOST_ALLOCATORS)
        return NULL;
    struct allocator *allocator = &allocators.items[allocators.count++];
    allocator->module = module;
    allocator->family = family;
    allocator->is_used = true;
    allocator->spacing_bits = WORD_SPACING_BITS;
    find_controls(&allocator->controls, family, module);
    if (family == REGION_ALLOCATOR_GLIBC) {
        allocator->spacing_bits = GLIBC_SPACING_BITS;
        allocator->usable_size = USABLE_SIZE_FROM_HEADER;
        allocator->shared_data = range;
    } else if (family == REGION_ALLOCATOR_OTHER) {
        /* An unknown library may do more than allocate, so its variables stay roots. */
        allocator->code = range;
        allocator->notes_callers = dynsym_in(module, "__sanitizer_get_allocated_size").address;
    } else {
        allocator->usable_size = USABLE_SIZE_FROM_ENTRY;
        allocator->code = allocator->data = range;
    }
    return allocator;
}

/* The first span that ends above the address, or an empty range. */
static struct address_range next_span(const struct region_spans *spans, uintptr_t bias, uintptr_t address)
{
    size_t count = spans->count, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bias + spans->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == count)
        return (struct address_range){0};
    return (struct address_range){bias + spans->items[low].start, spans->items[low].end - spans->items[low].start};
}

const struct allocator *allocator_with_code(uintptr_t address)
{
    FOR_EACH_ALLOCATOR (allocator) {
        const struct allocator_parts *parts = allocator->parts;
        if (range_holds(allocator->code, address) ||
            (parts && range_holds(next_span(&parts->code, parts->bias, address), address)))
            return allocator;
    }
    return NULL;
}

struct address_range allocators_next_data_part(uintptr_t start)
{
    struct address_range lowest = {0};
    FOR_EACH_ALLOCATOR (allocator) {
        const struct allocator_parts *parts = allocator->parts;
        struct address_range part = parts ? next_span(&parts->data, parts->bias, start) : lowest;
        if (part.size && (!lowest.size || part.start < lowest.start))
            lowest = part;
    }
    return lowest;
}

bool allocators_own_data(uintptr_t address)
{
    FOR_EACH_ALLOCATOR (allocator)
        if (range_holds(allocator->data, address))
            return true;
    return false;
}

/* A module may refer weakly to the functions of an allocator that is not loaded, so the name must also be defined. */
static bool is_unhooked_free(const char *name)
{
    static const char prefixes[][sizeof "__libc_realloc"] = {
        "__libc_free", "__libc_realloc", "dallocx", "sdallocx", "rallocx",    "tc_free",     "tc_cfree",
        "tc_delete",   "tc_realloc",     "mi_free", "mi_cfree", "mi_realloc", "mi_recalloc", "mi_rezalloc"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            FOR_EACH_ALLOCATOR (allocator)
                if (!allocator->is_patched && allocator->is_used && dynsym_in(allocator->module, name).address)
                    return true;
    return false;
}

bool allocators_are_freed_unseen_by(const struct link_map *module)
{
    return dynsym_imports(module, is_unhooked_free);
}

/* The functions of mimalloc are built on each other. An allocator whose code is not known cannot be told from the
 * program when it calls mmap(), which glibc's does out of the hooks' sight. */
bool allocators_may_call_back(void)
{
    FOR_EACH_ALLOCATOR (allocator) {
        enum region_allocator family = allocator->family;
        bool keeps_to_itself = family == REGION_ALLOCATOR_JEMALLOC || family == REGION_ALLOCATOR_TCMALLOC;
        if (family != REGION_ALLOCATOR_GLIBC && !(keeps_to_itself && allocator->code.size))
            return true;
    }
    return false;
}

unsigned allocators_spacing_bits(void)
{
    unsigned bits = GLIBC_SPACING_BITS;
    FOR_EACH_ALLOCATOR (allocator)
        if (allocator->spacing_bits < bits)
            bits = allocator->spacing_bits;
    return bits;
}
