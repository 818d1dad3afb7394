/* The functions through which a program can get a block. Stacks begin at their caller, but a leak suppression may name
 * the function itself. */
#pragma once

/* The C++ operators go by their mangled names. */
/* clang-format off */
#define REGION_ENTRIES(X)                                                                                  \
    X(malloc) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)     \
    X(_Znwm) X(_ZnwmRKSt9nothrow_t) X(_ZnwmSt11align_val_t) X(_ZnwmSt11align_val_tRKSt9nothrow_t)          \
    X(_Znam) X(_ZnamRKSt9nothrow_t) X(_ZnamSt11align_val_t) X(_ZnamSt11align_val_tRKSt9nothrow_t)          \
    X(sonde_note_alloc)
/* clang-format on */

#define REGION_ENTRY_CONSTANT(name) REGION_ENTRY_##name,
enum region_entry {
    REGION_ENTRIES(REGION_ENTRY_CONSTANT) REGION_ENTRY_COUNT
};
