/* Reading this process's files under /proc, with little stack and no allocation. */
#pragma once

#include "runtime/runtime.h"

struct proc_mapping {
    uintptr_t start, end;
    bool readable, writable, shared;
};

struct proc_maps {
    int fd;
    unsigned position, length;
    char buffer[512];
};

bool proc_maps_open(struct proc_maps *maps);

/* The next mapping, in rising order. `path` may be NULL; it is cut to fit, and is empty for an anonymous mapping. */
bool proc_maps_next(struct proc_maps *maps, struct proc_mapping *mapping, char *path, size_t path_size);

void proc_maps_close(struct proc_maps *maps);

bool proc_find_mapping(uintptr_t address, struct proc_mapping *mapping, char *path, size_t path_size);

/* Calls back with the id of each thread. It needs descriptors_run(). Returns false if there is no /proc, or if that
 * belongs to another PID namespace and so has other numbers. */
bool proc_visit_threads(void (*visit)(void *context, int tid), void *context);
