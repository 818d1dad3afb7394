/* Prints the tree of what keeps memory alive. */
#pragma once

#include "analysis/memory/retained.h"
#include "text/table.h"

#define RETAINED_DEFAULT_THRESHOLD 1.0

/* Leaves out the steps below `threshold` percent, and those deeper than `depth` unless that is 0. */
void retained_print(const struct retained *retained, enum output_format format, double threshold, int64_t depth);
