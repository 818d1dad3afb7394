/* Puts into words what went wrong in a scan, whether it looked for leaks or for retainers. */
#pragma once

#include "record/collector.h"
#include "region/memory_records.h"

/* NULL if the scan has a result. `is_whole` says whether all of its records have come. */
const char *scan_failure(const struct region_scan *end, bool is_whole);

/* Says why the scan may have missed pointers, or returns NULL. The caller frees the text. */
char *scan_doubt(struct image *image, const struct region_scan *end);
