#include "analysis/time/clock.h"

#include "base/clock.h"

#define DAY (86400 * NS_PER_SECOND)
#define LATEST (INT64_MAX / 2 - 2 * DAY) /* keeps sums of a damaged file's times from overflowing */

static int64_t bounded(int64_t time)
{
    return MAX(MIN(time, LATEST), 0);
}

int64_t recording_unix_time(const struct recording *recording, int64_t time)
{
    uint32_t run = recording->run_count - 1;
    while (run > 1 && recording->runs[run].started > time)
        run--;
    return bounded(recording->runs[run].unix_time) + bounded(time) - bounded(recording->runs[run].started);
}

static int64_t time_of_unix(const struct recording *recording, int64_t unix_time)
{
    uint32_t run = recording->run_count - 1;
    while (run > 1 && recording->runs[run].unix_time > unix_time)
        run--;
    return bounded(recording->runs[run].started) + bounded(unix_time) - bounded(recording->runs[run].unix_time);
}

struct match {
    int64_t time, distance; /* from the recording; 0 inside it */
    bool is_ambiguous;
};

/* Tries the days around the recording's start and its end. */
static struct match match_in_zone(const struct recording *recording, const struct clock_time *clock,
                                  const long *utc_offset)
{
    int64_t duration = bounded(recording->duration);
    int64_t start = recording_unix_time(recording, 0), end = recording_unix_time(recording, duration);
    const int64_t days[] = {start, start + DAY, start - DAY, end, end - DAY, end + DAY};
    struct match best = {.distance = INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(days); i++) {
        int64_t time = time_of_unix(recording, clock_time_resolve(clock, days[i], utc_offset));
        int64_t distance = MAX(MAX(-time, time - duration), 0);
        if (distance < best.distance)
            best = (struct match){time, distance};
        best.is_ambiguous |= !distance && time != best.time;
    }
    return best;
}

struct error *recording_find_clock_time(const struct recording *recording, const struct clock_time *clock, bool is_end,
                                        int64_t *out)
{
    struct match match = match_in_zone(recording, clock, NULL);
    const char *recorded_zone = recording_provenance(recording, "utc_offset");
    if (recorded_zone) {
        long utc_offset = strtol(recorded_zone, NULL, 10) % (DAY / NS_PER_SECOND);
        struct match other = match_in_zone(recording, clock, &utc_offset);
        match = other.distance < match.distance ? other : match;
    }
    *out = MAX(match.time, 0);
    bool is_outside = is_end ? match.time < 0 : match.time > recording->duration;
    if (!is_outside && !match.is_ambiguous)
        return NULL;
    struct error *error =
        match.is_ambiguous
            ? error_new(STATUS_USAGE, "that time comes on several days of the recording; add the date")
            : error_new(STATUS_FAILED, "that clock time is %s the recording", match.time < 0 ? "before" : "after");
    return error_hint(error, "It runs from %s to %s. A time since its start is written as 90s or 1m30s.",
                      format_date_and_time(recording_unix_time(recording, 0)).text,
                      format_date_and_time(recording_unix_time(recording, recording->duration)).text);
}

struct formatted format_instant(int64_t time)
{
    struct formatted out;
    snprintf(out.text, sizeof out.text, "%.3fs", (double)time / NS_PER_SECOND);
    return out;
}
