/* Times of day and dates, as logs write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"
#include "base/units.h"

struct clock_time {
    struct tm fields; /* only those that the text gave */
    int64_t nanoseconds;
    long utc_offset; /* seconds east */
    bool has_date, has_year, has_zone;
};

/* Whether the text is meant as a clock time and not as a duration: it has a colon, or is a count since 1970. */
bool looks_like_clock_time(const char *text);

/* Takes 14:03:07.250, with or without a date and a zone in any of the usual forms, and seconds, milliseconds,
 * microseconds or nanoseconds since 1970. Brackets and quotes around it are ignored. An error has STATUS_USAGE. */
struct error *parse_clock_time(const char *text, struct clock_time *out);

/* Gives nanoseconds since 1970. What the text left out of the date is taken from the moment `near`. Without a zone of
 * its own, the time is in the one with `utc_offset`, or in the local one if that is NULL. */
int64_t clock_time_resolve(const struct clock_time *time, int64_t near, const long *utc_offset);

/* These are in the local zone. */
struct formatted format_time_of_day(int64_t unix_ns);   /* 14:03:07.250 */
struct formatted format_date_and_time(int64_t unix_ns); /* 2026-03-01 14:03:07.250 +0100 */
