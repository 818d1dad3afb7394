/* The functions that --trace-function matched, and what became of each. */
#pragma once

#include "analysis/recording.h"
#include "base/intern.h"
#include "store/trace_choice.h"

struct choices {
    VEC(struct trace_choice) items;    /* by name */
    size_t counts[CHOICE_REFUSED + 1]; /* by outcome */
    struct interner strings;
};

/* The recording may be an outline. Deinit `out` even after an error. */
struct error *choices_read(const struct recording *recording, struct choices *out);
void choices_deinit(struct choices *choices);
DEFINE_DEINIT(choices_deinit, struct choices)

/* Of the choices that have this bare name, gives the one that says most against its counts; or NULL if there is none.
 */
const struct trace_choice *choices_find(const struct choices *choices, const char *name);

/* Gives "traced", "partial", "shared" or "refused". */
const char *choice_outcome_name(enum choice_outcome outcome);
