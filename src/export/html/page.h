/* What the parts of the HTML report share while it is written. The page holds only the stacks, lines and functions
 * that the selection reaches, under numbers of its own; other ids are the recording's. */
#pragma once

#include "analysis/summary.h"
#include "analysis/time/samples.h"
#include "base/vec.h"
#include "export/export.h"
#include "export/html/document.h"
#include "export/numbering.h"

/* What the page holds of the samples of one kind in one step. */
struct page_sample_step {
    bool is_written;
    size_t count;
    int64_t grain;
};

struct page {
    const struct export_request *request;
    const struct recording *recording;
    struct selection selection;
    struct filter *filter;
    struct summary *summary;
    struct json json;

    struct numbering stacks, lines, functions, label_sets;
    VEC(uint32_t) unnumbered; /* scratch for page_stack() */
    float *heat;              /* by stack: the largest share of any metric that passes through it */

    VEC(int64_t) times;        /* the edges of the steps */
    VEC(int64_t) sample_times; /* the same for CPU and wall time, whose range need not end on checkpoints */
    VEC(struct page_sample_step) sample_steps[SAMPLE_KINDS];
    bool has_metric[METRIC_LIMIT];
    bool is_estimated[METRIC_LIMIT];
};

/* Gives the page's number for a stack. Its callers are numbered before it. */
uint32_t page_stack(struct page *page, uint32_t stack);

/* Writes a block of numbers for each metric that was recorded. These come before the report. */
struct error *page_write_series(struct page *page);
struct error *page_write_samples(struct page *page);

/* These write members of the report, which web/model/report.js describes. */
struct error *page_write_summary(struct page *page);
struct error *page_write_timeline(struct page *page);
void page_describe_samples(struct page *page);
void page_write_facts(struct page *page);
void page_write_sources(struct page *page);
struct error *page_write_leaks(struct page *page);
struct error *page_write_ledgers(struct page *page);
struct error *page_write_states(struct page *page);
struct error *page_write_locks(struct page *page);
struct error *page_write_phases(struct page *page);

/* Writes the tables of names, and puts the tree of stacks into `block`. page_stack() must not be called after this. */
struct error *page_write_stacks(struct page *page, struct buffer *block);
