/* The words for a process whose allocator is REGION_ALLOCATOR_BUILT_IN. */
#pragma once

#include "region/layout.h"

/* Follows the process's name. */
static inline const char *unseen_allocator_cause(const struct region_header *header)
{
    return header->follows_allocator ? "loaded libsonde after its allocator, as dlopen does"
                                     : "has its own malloc built in";
}

static inline const char *unseen_allocator_remedy(const struct region_header *header)
{
    return header->follows_allocator ? "link libsonde before any allocator, or put it first in LD_PRELOAD"
                                     : "link the allocator as a shared library, or link the program with libsonde.a";
}
