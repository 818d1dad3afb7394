/* Writes a process's ledger readings, and thins them so that a week takes no more room than twenty minutes. */
#pragma once

#include "store/ledger.h"
#include "store/writer.h"

enum {
    LEDGER_MAX_READINGS = 1024
};

/* Zeroed but for `process`, it has written nothing. */
struct ledger_writer {
    uint32_t process;
    int64_t count;
    int64_t first_time, last_time;
    int64_t peak_rss;
    /* Only the last and the peak reading keep their raw sources, so those wait for the next ledger_flush(). */
    struct ledger_reading unwritten_last, unwritten_peak;
    bool has_last, has_peak;
    bool is_last_at_peak;
    uint64_t names_of_last, names_of_peak; /* hashes of the names of the fields that the file holds */
};

/* Readings must come in order of time; one that does not is moved up to just after the last. This takes
 * the reading's sources over. */
void ledger_write(struct store_writer *store, struct ledger_writer *writer, struct ledger_reading *reading);

/* Call it before each commit. */
void ledger_flush(struct store_writer *store, struct ledger_writer *writer);
void ledger_writer_deinit(struct ledger_writer *writer);

/* For a kill that the last reading could not have seen. */
void ledger_amend_oom_kills(struct store_writer *store, const struct ledger_writer *writer, int64_t oom_kills);
