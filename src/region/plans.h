/* What the runtime is to patch in one module, as the recorder has planned it.
 *
 * The runtime sends a struct region_message whose `chunk` is REGION_PLAN_REQUEST, with a descriptor of the module's
 * file. The recorder answers with one message for each plan, which begins with its kind, and then closes the
 * connection. Addresses are ELF virtual addresses. */
#pragma once

#include <stddef.h>

#include "region/patch.h"

#define REGION_PLAN_REQUEST UINT32_MAX

enum region_plan_kind {
    REGION_PLAN_ALLOCATOR = 1,
    REGION_PLAN_TRACE, /* See trace_plans.h. */
};

/* What one of an allocator's functions does. */
enum region_action {
    REGION_ALLOCATE,           /* It returns a block. */
    REGION_ALLOCATE_INTO,      /* Like posix_memalign(), it stores a block through a pointer and returns 0. */
    REGION_NEW,                /* It returns a block, but may run the program's new-handler or throw. */
    REGION_COPY_STRING,        /* It returns a string, which is a new block unless it is the caller's own buffer. */
    REGION_COPY_WIDE_STRING,   /* Likewise, with characters of two bytes. */
    REGION_FREE,               /* The block is its first argument. */
    REGION_REALLOCATE,         /* It is like realloc(). */
    REGION_REALLOCATE_OR_FREE, /* Likewise, but it frees the old block if it fails. */
    REGION_REALLOCATE_INTO,    /* Likewise, but it takes a pointer to the block's address and returns 0. */
    REGION_RESIZE,             /* It is jemalloc's xallocx(), which never moves a block, and returns its size. */
    REGION_DESTROY_HEAP,       /* It is mimalloc's mi_heap_destroy(), which frees every block of a heap. */
    REGION_KEEP_BOOKS,         /* What it allocates or frees is the allocator's own, and is not counted. */
    /* gperftools defines these three for the whole program, so the program's calls pass the runtime's hooks by. */
    REGION_MMAP,
    REGION_MUNMAP,
    REGION_MREMAP,
};

enum {
    REGION_MOST_ARGUMENTS = 6,
    REGION_NO_ARGUMENT = REGION_MOST_ARGUMENTS,
};

struct region_signature {
    uint8_t action; /* enum region_action */
    uint8_t entry;  /* The enum region_entry that it is most like. */
    uint8_t argument_count;
    uint8_t has_offset;         /* It aligns an address inside the block, and not its start. */
    uint8_t block, size, count; /* The places of these arguments, or REGION_NO_ARGUMENT. The last two multiply. */
};

struct region_entry_plan {
    struct region_signature signature;
    struct region_patch patch;
};

/* The functions that the runtime calls and does not patch. */
enum region_control {
    REGION_CONTROL_USABLE_SIZE,
    REGION_CONTROL_MALLCTL,
    REGION_CONTROL_GET_PROPERTY,
    REGION_CONTROL_RELEASE_FREE_MEMORY,
    REGION_CONTROL_PROCESS_INFO,
    REGION_CONTROL_COLLECT,
    REGION_CONTROL_VISIT_BLOCKS,
    REGION_CONTROLS,
};

enum {
    REGION_MOST_SPANS = 256,
    REGION_MOST_ENTRIES = 192,
    REGION_REFUSAL_SIZE = 256,
};

/* Ranges of addresses that rise and do not overlap. */
struct region_spans {
    uint64_t count;
    struct region_span {
        uint64_t start, end;
    } items[REGION_MOST_SPANS];
};

struct region_allocator_plan {
    uint32_t kind;
    uint32_t family;                   /* enum region_allocator */
    char refusal[REGION_REFUSAL_SIZE]; /* It is empty, or says why the allocator cannot be patched. */
    uint8_t defines_malloc;            /* The module's function of that very name is one of the entries. */
    uint8_t is_whole_module;           /* The module is the allocator's own library. */
    uint8_t has_only_plain_names;      /* It is a known allocator, whose own names have been stripped. */
    uint8_t entry_count;
    uint64_t controls[REGION_CONTROLS]; /* Those that it lacks are 0. */
    struct region_spans code, data;     /* The allocator's part of a module that holds other things too. */
    struct region_entry_plan entries[REGION_MOST_ENTRIES];
};

/* The message leaves out the entries that are not used. */
static inline size_t region_allocator_plan_size(const struct region_allocator_plan *plan)
{
    return offsetof(struct region_allocator_plan, entries) + plan->entry_count * sizeof *plan->entries;
}
