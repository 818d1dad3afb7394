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
};

/* Readings must come in order of time; one that does not is moved up to just after the last. */
void ledger_write(struct store_writer *store, struct ledger_writer *writer, const struct ledger_reading *reading);

/* For a kill that the last reading could not have seen. */
void ledger_amend_oom_kills(struct store_writer *store, const struct ledger_writer *writer, int64_t oom_kills);
