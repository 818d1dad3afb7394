/* The words for a process whose heap Sonde cannot see. */
#pragma once

#include "base/alloc.h"
#include "record/collector.h"
#include "region/layout.h"

/* Page faults need no hook, so they are offered ahead of any other remedy. The caller frees the result. */
static inline char *unseen_heap_remedy(const struct recorder *recorder, const char *other)
{
    bool has_faults = event_is_wanted(&recorder_settings(recorder)->events, SOURCE_PAGE_FAULTS);
    return xformat("%s shows which stacks touch its memory%s%s", has_faults ? "-m faulted" : "--event page-faults",
                   other ? "; " : "", other ? other : "");
}

/* For REGION_ALLOCATOR_BUILT_IN. It follows the process's name. */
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
