/* Lists the mapped parts of the address space for a leak scan. They are called areas here. */
#pragma once

#include "region/memory_records.h"
#include "runtime/runtime.h"

enum leak_area_kind {
    AREA_ANONYMOUS,  /* It is private, and has no file. */
    AREA_MAIN_STACK, /* The same, and the main thread's stack. */
    AREA_MODULE,     /* It is a private, writable part of the file of a loaded executable or library. */
    AREA_FILE,       /* It is a private mapping of any other file or device. */
    AREA_SHARED,
    AREA_UNKNOWN, /* It was found without /proc, and may be several mappings of any kind and protection. */
};

struct leak_area {
    uintptr_t start, end;
    enum leak_area_kind kind;
    bool readable, writable; /* Both are true for AREA_UNKNOWN. Even a readable area may have pages that fault. */
};

struct leak_areas {
    struct leak_area *items; /* in rising order */
    size_t count, capacity;
    bool are_from_proc;
    bool have_slice_allocator; /* A GLib older than 2.76 is loaded, which keeps small objects in pools of its own. */
};

/* Call it inside descriptors_run(), and call leak_areas_deinit() whatever it returns. */
enum region_scan_failure leak_areas_init(struct leak_areas *areas);
void leak_areas_deinit(struct leak_areas *areas);

/* The first area that ends beyond the address, or the end of the array. */
const struct leak_area *leak_areas_from(const struct leak_areas *areas, uintptr_t address);

/* The area that holds the address, or NULL. */
const struct leak_area *leak_areas_find(const struct leak_areas *areas, uintptr_t address);
