/* Reads a recording's own copy of the table in store/sources.h, and which process used which source. */
#pragma once

#include "store/reader.h"
#include "store/sources.h"

/* Visits each metric that the file defines. The strings are untrusted, may be NULL, and are valid during the visit. */
struct error *read_metrics(struct reader *reader,
                           void (*visit)(const struct metric_info *metric, const struct source_info *source));

/* Visits the name of each source to whose counters a process has added. The process has not been checked. */
struct error *read_counted_sources(struct reader *reader,
                                   void (*visit)(uint64_t process, const char *source, void *context), void *context);
