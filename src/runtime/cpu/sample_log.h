/* Writes the time of each CPU sample into the region; region/samples.h has the layout. */
#pragma once

#include "runtime/runtime.h"

/* A log outlasts its thread and passes to the next one. Zero it for a new region. */
struct sample_log {
    uint32_t page; /* the one being filled; its next_in_lane is the oldest of the ring */
    uint32_t page_count;
};

/* The thread must be THREAD_BUSY. */
void sample_log_add(struct sample_log *log, region_ref cell, uint64_t weight);
