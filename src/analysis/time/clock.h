/* Converts between the time of a recording and that of the clock on the wall. */
#pragma once

#include "analysis/recording.h"
#include "base/clock_time.h"

/* Gives nanoseconds since 1970. */
int64_t recording_unix_time(const struct recording *recording, int64_t time);

/* Finds the moment of the recording that a clock time means. Without a zone it is in the local one, unless it fits the
 * recording better in that of the machine that made it. A start before the recording, or an end after it, is moved to
 * that edge; the other way round is an error. */
struct error *recording_find_clock_time(const struct recording *recording, const struct clock_time *clock, bool is_end,
                                        int64_t *out);

/* Formats a moment to the millisecond, as --since takes it: "3.170s". */
struct formatted format_instant(int64_t time);
