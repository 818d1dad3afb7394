/* The page's stacks and names, and the weights of each metric on them. */
#include "analysis/history.h"
#include "analysis/labels/labels.h"
#include "analysis/time/trail.h"
#include "export/html/frames.h"
#include "export/html/page.h"
#include "export/html/series.h"

/* A series can have a row for each stack in each step, so a recording with many stacks gets fewer steps. */
enum {
    MOST_STEPS = 200,
    FEWEST_STEPS = 10,
    ROW_BUDGET = 8 * 1000 * 1000,
};

uint32_t page_stack(struct page *page, uint32_t stack)
{
    for (uint32_t at = stack; at && !page->stacks.numbers[at]; at = page->recording->stacks[at].parent)
        VEC_PUSH(&page->unnumbered, at);
    while (page->unnumbered.count)
        number_of(&page->stacks, VEC_POP(&page->unnumbered));
    return page->stacks.numbers[stack];
}

static void add_heat(struct page *page, const struct profile_entry *entries, size_t count)
{
    const struct recording *recording = page->recording;
    CLEANUP(free) double *totals = xcalloc(recording->stack_count, sizeof *totals);
    for (size_t i = 0; i < count; i++)
        totals[entries[i].stack] += (double)entries[i].weight.value;
    for (uint32_t stack = recording->stack_count - 1; stack; stack--)
        totals[recording->stacks[stack].parent] += totals[stack];
    for (uint32_t stack = 1; totals[0] > 0 && stack < recording->stack_count; stack++)
        page->heat[stack] = MAX(page->heat[stack], (float)(totals[stack] / totals[0]));
}

/* Step N is entries[starts[N]] up to entries[starts[N + 1]]. */
static struct error *write_entries(struct page *page, enum metric metric, const struct profile_entry *entries,
                                   const size_t *starts, uint32_t step_count)
{
    size_t count = starts[step_count];
    /* Sampled times have variances too, but only the sampled heap is shown as an estimate. */
    for (size_t i = 0; metric_info(metric)->source == SOURCE_HEAP && i < count; i++)
        page->is_estimated[metric] |= entries[i].weight.variance != 0;
    CLEANUP(series_deinit)
    struct series series =
        series_begin(count, step_count, page->is_estimated[metric], page->recording->label_set_count > 1);
    for (uint32_t step = 0; step < step_count; step++) {
        series_begin_step(&series, starts[step + 1] - starts[step]);
        for (const struct profile_entry *entry = entries + starts[step]; entry < entries + starts[step + 1]; entry++)
            series_add(&series, page_stack(page, entry->stack), entry->thread,
                       number_of(&page->label_sets, entry->labels), entry->weight);
    }
    add_heat(page, entries, count);
    return document_block(page->json.out, metric_info(metric)->name, &series.data);
}

/* The true peak can lie between checkpoints. The page gets that of each process, and chooses among them. */
static struct error *write_peak(struct page *page)
{
    struct selection selection = page->selection;
    selection.peak_scope = PEAK_OF_EACH_PROCESS;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(profile_read(page->recording, &selection, METRIC_PEAK, &profile));
    return write_entries(page, METRIC_PEAK, profile->entries, (size_t[]){0, profile->entry_count}, 1);
}

static struct error *write_history(struct page *page, enum metric metric)
{
    uint32_t steps = MAX(FEWEST_STEPS, MIN(MOST_STEPS, ROW_BUDGET / page->recording->stack_count));
    CLEANUP(history_destroy) struct history *history = NULL;
    TRY(history_read(page->recording, &page->selection, metric, steps, &history));
    size_t size = history->step_count * sizeof *history->times;
    enum sample_kind kind;
    bool is_timed = metric_sample_kind(metric, &kind);
    if (is_timed || !page->sample_times.count) {
        VEC_RESIZE(&page->sample_times, history->step_count);
        memcpy(page->sample_times.items, history->times, size);
    }
    if (!is_timed || !page->times.count) {
        VEC_RESIZE(&page->times, history->step_count);
        memcpy(page->times.items, history->times, size);
    }
    return write_entries(page, metric, history->entries, history->starts, history->step_count);
}

struct error *page_write_series(struct page *page)
{
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        page->has_metric[metric] = metric == page->request->metric ||
                                   (filter_has(page->filter, metric) && filter_applies_to(page->filter, metric));
        /* The page takes growth from the series of live. */
        if (page->has_metric[metric] && metric != METRIC_GROWTH)
            TRY(metric == METRIC_PEAK ? write_peak(page) : write_history(page, metric));
    }
    page->is_estimated[METRIC_GROWTH] = page->is_estimated[METRIC_LIVE];
    return NULL;
}

static void pack_lines(struct page *page, const struct code_kinds *kinds, struct buffer *block)
{
    buffer_put_varint(block, page->lines.count);
    for (uint32_t number = 1; number < page->lines.count; number++) {
        uint32_t id = page->lines.ids[number];
        const struct source_line *line = &page->recording->source_lines[id];
        buffer_put_varint(block, number_of(&page->functions, line->function));
        buffer_put_varint(block, line->file);
        buffer_put_varint(block, line->line);
        buffer_put_varint(block, kinds->own_lines[id]);
    }
}

static void pack_stacks(struct page *page, const struct frame_facts *facts, struct buffer *block)
{
    buffer_put_varint(block, page->stacks.count);
    for (uint32_t number = 1; number < page->stacks.count; number++) {
        uint32_t stack = page->stacks.ids[number];
        buffer_put_varint(block, number - page->stacks.numbers[page->recording->stacks[stack].parent]);
        uint32_t line = number_of(&page->lines, stack_frame(page->recording, stack)->source_line);
        buffer_put_varint(block, frame_with_flags(facts, stack, line));
    }
}

static void write_names(struct page *page, const struct code_kinds *kinds)
{
    const struct recording *recording = page->recording;
    struct json *json = &page->json;
    json_begin_array(json, "functions");
    for (uint32_t number = 0; number < page->functions.count; number++) {
        uint32_t id = page->functions.ids[number];
        json_function(json, &recording->functions[id], kinds->of_function[id]);
    }
    json_end_array(json);
    json_begin_array(json, "modules");
    for (uint32_t id = 0; id < recording->module_count; id++)
        json_string(json, NULL, recording->modules[id].path);
    json_end_array(json);
    json_begin_array(json, "files");
    for (uint32_t id = 0; id < recording->file_count; id++)
        json_string(json, NULL, recording->files[id]);
    json_end_array(json);
}

static void write_label_sets(struct page *page)
{
    const struct recording *recording = page->recording;
    struct json *json = &page->json;
    json_bool(json, "labelsRefused", labels_were_refused(page->filter));
    json_begin_array(json, "labelSets");
    for (uint32_t number = 0; number < page->label_sets.count; number++) {
        const struct label_set *set = &recording->label_sets[page->label_sets.ids[number]];
        json_begin_array(json, NULL);
        for (uint32_t id = set->first; id < set->first + set->count; id++) {
            json_begin_array(json, NULL);
            json_string(json, NULL, recording->labels[id].key);
            json_string(json, NULL, recording->labels[id].value);
            json_end_array(json);
        }
        json_end_array(json);
    }
    json_end_array(json);
}

/* Tells whether the page has a use for its switch between own code and everything. */
static bool has_own_code(const struct page *page, const struct code_kinds *kinds)
{
    for (uint32_t id = 1; page->selection.charge == CHARGE_LEAF && id < page->recording->source_line_count; id++)
        if (kinds->own_lines[id])
            return true;
    return false;
}

struct error *page_write_stacks(struct page *page, struct buffer *block)
{
    CLEANUP(frame_facts_deinit) struct frame_facts facts = {0};
    TRY(frame_facts_init(&facts, page->recording, &page->selection));
    json_uint(&page->json, "foreignStack", has_own_code(page, &facts.kinds) ? page_stack(page, STACK_FOREIGN) : 0);
    pack_stacks(page, &facts, block);
    pack_lines(page, &facts.kinds, block);
    write_names(page, &facts.kinds);
    write_label_sets(page);
    return NULL;
}
