/* Finds what a lock lies in: a module's variables, or a block of the heap. For the watching thread. */
#pragma once

#include "record/remote/remote_process.h"

struct lock_place {
    struct remote_module *module;
    region_ref cell; /* the one that counted the block; this needs the runtime */
};

/* Both members are 0 if neither is known. */
struct lock_place lock_place_find(struct remote_process *process, uint64_t address);
