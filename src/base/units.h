/* Quantities as people type and read them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * The parsers take any letter case, spaces around the unit, a decimal fraction, and digits grouped as 1,000 or 1_000.
 * Values run from 0 to INT64_MAX. An error has STATUS_USAGE and shows the forms that work.
 */

/* 4096, 10kB and 10MB (powers of 1,000), 10KiB, 10MiB, 10K and 10M (powers of 1,024). */
struct error *parse_size(const char *text, int64_t *bytes);
/* 250ms, 30s, 1h30m, or bare seconds. */
struct error *parse_duration(const char *text, int64_t *ns);
/* 1500, 1,500, 1.5k, 2M (powers of 1,000). It must come to a whole number. */
struct error *parse_count(const char *text, int64_t *count);
/* 5, 5% or 0.5 %, as 5, 5 and 0.5. */
struct error *parse_percent(const char *text, double *percent);

/* Returned by value, so that `printf("%s", format_size(bytes).text)` needs no buffer. */
struct formatted {
    char text[32];
};

struct formatted format_size(int64_t bytes);     /* 512 B, 1.50 KiB, 23.4 MiB, 117 GiB */
struct formatted format_duration(int64_t ns);    /* 850 ns, 4.00 ms, 1.23 s, 2m 05s, 1h 30m */
struct formatted format_count(int64_t count);    /* 1,234,567 */
struct formatted format_compact(int64_t count);  /* 999, 1.23k, 45.6M */
struct formatted format_percent(double percent); /* 12.3%, <0.1% */

/* `part` as a percentage of `whole`; 0 when there is no whole. */
static inline double percent_of(int64_t part, int64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}
