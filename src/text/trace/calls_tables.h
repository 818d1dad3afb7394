/* The tables of `sonde calls`. Each fills an empty table from a run of phases, with at most `limit` rows of each. */
#pragma once

#include "analysis/trace/calls.h"
#include "analysis/trace/choices.h"
#include "text/table.h"

enum calls_order {
    CALLS_BY_SELF,
    CALLS_BY_TOTAL,
    CALLS_BY_CALLS,
    CALLS_BY_MAX,
};

struct calls_view {
    const struct calls *calls;
    const struct choices *choices;
    struct call_phase *phases;
    size_t phase_count;
    size_t limit; /* 0 is none */
    enum calls_order order;
    bool raw; /* people see self and total time with the cost of the hooks */
};

/* Sorts the phases' functions. */
void calls_fill_functions(struct table *table, const struct calls_view *view);
void calls_fill_edges(struct table *table, const struct calls_view *view);
void calls_fill_phases(struct table *table, const struct calls_view *view);

/* Formats a ratio as "4", "0.25" or "1,234.5". */
char *calls_format_ratio(double ratio);
