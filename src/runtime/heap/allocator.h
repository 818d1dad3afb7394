/* Describes each allocator whose blocks the runtime counts.
 *
 * A description says what an allocator is: its functions, where its code and variables lie, and how to ask it for
 * statistics. The rest of the runtime acts on these fields, never on the allocator's name. How the program's calls come
 * to reach the hooks is a separate matter, which next.h describes. */
#pragma once

#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#include "region/plans.h"
#include "runtime/runtime.h"

/* clang-format off */
#define ALLOCATOR_ENTRIES(X)                                                                                   \
    X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) \
    X(malloc_usable_size)
/* clang-format on */

/* The allocator's own functions, to which the hooks forward. */
struct allocator_entries {
#define ENTRY_MEMBER(name) __typeof__(name) *name;
    ALLOCATOR_ENTRIES(ENTRY_MEMBER)
#undef ENTRY_MEMBER
};

/* The layouts of glibc's struct mallinfo2 and struct mallinfo. Older headers lack the first, and newer ones deprecate
 * the second. */
enum {
    GLIBC_STATISTICS = 10
};
struct glibc_statistics {
    size_t fields[GLIBC_STATISTICS];
};
struct glibc_narrow_statistics {
    unsigned fields[GLIBC_STATISTICS];
};

/* The functions that give an allocator's statistics, or make it return free memory. Those that it lacks are NULL. */
struct allocator_controls {
    struct glibc_statistics (*mallinfo2)(void);
    struct glibc_narrow_statistics (*mallinfo)(void);
    int (*malloc_trim)(size_t pad);
    int (*mallctl)(const char *name, void *old, size_t *old_size, void *new, size_t new_size);
    int (*get_property)(const char *name, size_t *value);
    void (*release_free_memory)(void);
    void (*mi_process_info)(size_t *, size_t *, size_t *, size_t *, size_t *, size_t *, size_t *, size_t *);
    void (*mi_collect)(bool force);
    bool (*mi_heap_visit_blocks)(void *heap, bool visits_blocks,
                                 bool (*visit)(const void *, const void *, void *, size_t, void *), void *argument);
};

/* How a leak scan learns how many bytes of a block the program may use. */
enum usable_size_source {
    USABLE_SIZE_UNKNOWN,     /* The allocator might take a lock to answer, so it is not asked. */
    USABLE_SIZE_FROM_ENTRY,  /* malloc_usable_size() takes no lock, and reads nothing that lies beside the block. */
    USABLE_SIZE_FROM_HEADER, /* The size is in the word before the block, as glibc keeps it. */
};

/* The code and the variables of an allocator that shares its module with the program. */
struct allocator_parts {
    uintptr_t bias; /* This is added to the spans' addresses. */
    struct region_spans code, data;
};

struct allocator {
    struct allocator_entries entries;
    struct allocator_controls controls;
    const struct link_map *module; /* It defines the entries. */
    enum region_allocator family;
    enum usable_size_source usable_size;
    /* A sanitizer's allocator notes who calls it, by following frame pointers, and its verdicts depend on that. Its
     * calls take the hooks' slow paths, which keep that chain whole. */
    bool notes_callers;
    bool is_patched; /* Every function that allocates or frees leads to a hook, under whatever name it is called. */
    _Atomic bool is_used;     /* The program has called it. Asking it anything before that would set it up. */
    _Atomic bool has_offsets; /* The program has asked it to align an address inside a block. */
    unsigned spacing_bits;    /* Two live blocks start at least 2 to this power bytes apart. */

    /* Memory that code in this range maps belongs to the heap, not to the program. The range is empty if the
     * allocator cannot be told from the code around it, as with glibc's. */
    struct address_range code;
    /* Variables in this range are the allocator's alone, so they are no roots of a leak scan. It may be empty too. */
    struct address_range data;
    /* Variables in this range are roots, but some of them point to the headers of free chunks. */
    struct address_range shared_data;
    const struct allocator_parts *parts; /* These add to `code` and `data`. It may be NULL. */
};

enum {
    MOST_ALLOCATORS = 1 << REGION_ALLOCATOR_BITS,
    WORD_SPACING_BITS = 3,
};

extern __attribute__((visibility("hidden"))) struct allocators {
    struct allocator items[MOST_ALLOCATORS];
    unsigned count;
} allocators;

/* The first allocator is the one to which the hooks on malloc() and operator new forward. Of the entries of the others,
 * only malloc_usable_size() is known. */
#define malloc_allocator (allocators.items[0])

#define FOR_EACH_ALLOCATOR(name) \
    for (const struct allocator *name = allocators.items; name < allocators.items + allocators.count; name++)

/* Describes one more allocator, at start-up. The caller fills in its entries. `module` defines its functions, and
 * `range` is that module's addresses, or empty if the program's own code lies there too. Returns NULL if the list is
 * full. */
struct allocator *allocators_add(enum region_allocator family, const struct link_map *module,
                                 struct address_range range);

/* The allocator whose code holds the address, or NULL. */
const struct allocator *allocator_with_code(uintptr_t address);

/* Whether the address lies in the `data` of any allocator. */
bool allocators_own_data(uintptr_t address);

/* The lowest of the allocators' `parts` of data that ends above `start`. It is empty if there is none. */
struct address_range allocators_next_data_part(uintptr_t start);

/* Whether the module calls a function that frees an allocator's blocks and has no hook, such as jemalloc's sdallocx().
 */
bool allocators_are_freed_unseen_by(const struct link_map *module);

/* Whether any allocator may call a hook while it serves one of its entries. */
bool allocators_may_call_back(void);

/* The smallest `spacing_bits` of all allocators. */
unsigned allocators_spacing_bits(void);
