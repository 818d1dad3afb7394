/* The three formats of `sonde memory`. */
#pragma once

#include "analysis/memory/ledger.h"
#include "text/table.h"

struct ledger_view {
    const struct ledger *ledger;
    int64_t pid;
    const char *name;
    bool is_snapshot; /* of a running process, seen from outside: the ledger has one reading */
};

void ledger_print_text(const struct ledger_view *view);
void ledger_print_json(const struct ledger_view *view);
void ledger_print_csv(const struct ledger_view *view);

/* Says how old the allocator's statistics were at a reading. It is UNKNOWN if there were none. */
int64_t ledger_allocator_age(const struct ledger_point *point);
