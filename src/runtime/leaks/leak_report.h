/* Sorts marked blocks into groups, and writes them to the region as records. */
#pragma once

#include "runtime/leaks/leak_marks.h"

/* Fills the counts of `scan`. The blocks' memory is read again, so the threads must still be parked; with
 * `scan->is_listing` they need only be paused, and the marker needs no space. Returns false if there is no memory. */
bool leak_report(struct leak_marker *marker, struct region_scan *scan);
