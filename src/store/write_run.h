/* Writes what describes a whole run: its times, where it came from, and the notices that limit how far to trust it. */
#pragma once

#include "store/writer.h"

/* Begins a run at this Unix time, and returns the same instant on the recording's time axis. That is 0 for the first
 * run. An appended run takes its place on the first one's axis, and never before the last checkpoint. */
int64_t store_begin_run(struct store_writer *writer, int64_t unix_time);
/* Whether the recording held an earlier run when this one began. */
bool store_is_appending(const struct store_writer *writer);
/* Corrects the Unix time at which the run began. */
void store_backdate_run(struct store_writer *writer, int64_t unix_time);
/* Saves the recorder's own cost so far. `ended` is UNKNOWN until the run is over. */
void store_update_run(struct store_writer *writer, int64_t ended, int64_t own_cpu, int64_t own_memory);

/* Each saves one fact about the run. A text that is NULL, or a number that is UNKNOWN, is left out. */
void store_provenance_text(struct store_writer *writer, const char *key, const char *value);
void store_provenance_number(struct store_writer *writer, const char *key, int64_t value);

struct store_notice {
    const char *kind;    /* a stable word, such as lost-heap-events */
    const char *affects; /* cpu, heap, wall, calls, leaks or mapped; NULL for everything */
    const char *remedy;  /* may be NULL */
    bool warning;        /* the affected figures are incomplete */
    uint64_t count;      /* 0 if there is nothing to count */
};

/* `process` is 0 for the whole recording. A repeat of the same process, kind and message adds to the first's count. */
void store_add_notice(struct store_writer *writer, uint32_t process, const struct store_notice *notice,
                      const char *message);
