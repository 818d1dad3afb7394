/* What the screens show, read from the recording when first asked for and kept until the question changes. A getter
 * that gives NULL has left the reason in `error`. */
#pragma once

#include "analysis/call_tree.h"
#include "analysis/history.h"
#include "analysis/memory/findings.h"
#include "analysis/memory/ledger.h"
#include "analysis/timeline.h"
#include "analysis/trace/calls.h"
#include "analysis/trust.h"
#include "analysis/wall/waits.h"
#include "annotate/annotation.h"
#include "tui/plot.h"

struct question {
    struct selection selection;
    enum metric metric;
    enum group_by by;
    struct period window; /* of charts */
    bool is_windowed;     /* figures too are of the window */
    bool keeps_callees;   /* no stack is cut at its site */
};

struct row {
    uint32_t key;
    struct estimate self, total;
    int64_t last_self, last_total; /* what the last interval added */
    int64_t companion;             /* its self in model_companion() */
};

struct rows {
    VEC(struct row) items;
    int64_t last_interval; /* its length; 0 until model_add_details() has run */
    bool has_details;
};

struct neighbourhood {
    struct group_row itself;
    struct grouping *callers, *callees;
};

struct model {
    struct recording *recording;
    struct question question;
    struct error *error;

    struct timeline *timeline;
    struct trust *losses, *trust;
    struct findings *findings;
    bool *own_functions;
    struct profile *profile, *annotated_profile;
    struct rows *rows;
    struct call_tree *trees[2];
    struct neighbourhood neighbourhood;
    struct annotation *annotation;
    struct annotation_request annotated;
    struct error *annotation_error; /* This concerns no other screen. */
    struct calls *calls;
    struct history *history;
    struct ledger *ledger;
    struct state_timeline *states;
};

/* Drops the answers that the new question changes. */
void model_ask(struct model *model, const struct question *question);
/* Drops every answer. Call it after the recording has changed, and at the end. */
void model_forget(struct model *model);

/* Gives the selection with which the figures and their charts are read. */
struct selection model_selection(const struct model *model);

const struct profile *model_profile(struct model *model);
const struct call_tree *model_tree(struct model *model, bool is_inverted);
const struct neighbourhood *model_neighbourhood(struct model *model, uint32_t function);
const struct annotation *model_annotation(struct model *model, struct annotation_request request);

/* The rows come heaviest first. The figures of the last interval and of the companion metric cost further passes over
 * the file, so they are read only on request. */
const struct rows *model_rows(struct model *model);
void model_add_details(struct model *model);

/* Gives the metric that is worth seeing beside this one, or METRIC_NONE. */
enum metric model_companion(enum metric metric);

/* Gives text like "median 1.2 us, p99 8 us · " for a traced function that ran in exactly one of the selected phases,
 * since the quantiles of several cannot be joined. Otherwise it gives "". The caller frees it. */
char *model_describe_calls(struct model *model, uint32_t function);

/* Gives the history of the time window that the charts show. */
const struct history *model_history(struct model *model);
const struct timeline *model_timeline(struct model *model);
const struct ledger *model_ledger(struct model *model);
const struct state_timeline *model_states(struct model *model, size_t column_count);

/* `model_losses` is the quick part of `model_trust`. */
const struct trust *model_losses(struct model *model);
const struct trust *model_trust(struct model *model);
const struct findings *model_findings(struct model *model);

bool model_is_own(struct model *model, uint32_t function);

/* Wraps one of the arrays that history_series_of() gives. */
struct series model_series(const struct history *history, const int64_t *values);
