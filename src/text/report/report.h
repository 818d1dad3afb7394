/* The report: what it is made of, and its two forms. */
#pragma once

#include "analysis/memory/findings.h"
#include "analysis/memory/leaks.h"
#include "analysis/summary.h"
#include "analysis/wall/waits.h"

struct report {
    const struct recording *recording;
    struct summary *summary;
    struct findings *findings;
    struct leaks *leaks; /* NULL unless a scan ran, and with --phase, since its blocks are not divided by phase */
    struct wait_summary waits;
};

enum report_length {
    REPORT_SHORT, /* at the end of a run */
    REPORT_FULL,
};

/* Gives the command that best follows the report, such as "view". */
const char *report_next_command(const struct report *report);

void report_write_text(const struct report *report, enum report_length length, FILE *out);
void report_write_json(const struct report *report, FILE *out);
