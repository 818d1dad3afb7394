/* The repetitions of phases, with their verdicts. */
#pragma once

#include "analysis/selection.h"

enum verdict {
    VERDICT_PASS,
    VERDICT_FAIL,
    VERDICT_OPEN, /* in a recording that is in progress or was interrupted */
};

/* Figures may be UNKNOWN. The name, number, iterations and failure are in recording->phases[id]. */
struct repetition {
    uint32_t id;
    enum verdict verdict;
    int64_t elapsed; /* less the time spent waiting for the recorder */
    int64_t events, dropped;
    int64_t voluntary_switches, involuntary_switches;
};

struct repetitions {
    struct repetition *items; /* in the order in which they began */
    size_t count, failed;
};

/* Reads the repetitions that the selection touches. An outline of the recording is enough if `selection` is NULL. */
struct error *repetitions_read(const struct recording *recording, const struct selection *selection,
                               struct repetitions *out);
void repetitions_deinit(struct repetitions *repetitions);
DEFINE_DEINIT(repetitions_deinit, struct repetitions)

enum verdict phase_verdict(const struct phase *phase);

/* Gives PASS, FAIL or OPEN. */
const char *verdict_name(enum verdict verdict);
