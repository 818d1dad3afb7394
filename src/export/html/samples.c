/* The samples with their time, as web/model/samples.js reads them. Each step has a block of its own, so that the page
 * unpacks only what the reader zooms in on. */
#include "analysis/time/clock.h"
#include "analysis/time/trail.h"
#include "base/text.h"
#include "export/html/page.h"

/* The most samples of one kind that a page holds, which is an hour of eight busy threads. The newest are kept. */
enum {
    MOST_SAMPLES = 8 * 1000 * 1000
};

/* Most times are whole units, and are then written as such. The lowest bit tells which. */
static void put_time(struct buffer *column, int64_t time)
{
    buffer_put_zigzag(column, time % SAMPLE_TIME_UNIT ? 2 * time + 1 : time / SAMPLE_TIME_UNIT * 2);
}

/* The columns are the runs of one thread, the times, the weights, the stacks with their states, and any labels. A CPU
 * sample's weight is given as the change from the previous one, and a wall sample's as that from the time since then.
 */
static struct error *write_block(struct page *page, enum metric metric, size_t step, const sample_vec *samples)
{
    CLEANUP(buffer_deinit) struct buffer block = {0}, times = {0}, weights = {0}, stacks = {0};
    struct sample previous = {0};
    const struct sample *run = samples->items, *end = run + samples->count;
    buffer_put_varint(&block, samples->count);
    VEC_FOREACH (sample, samples) {
        if (sample == run)
            previous.time = page->sample_times.items[step - 1] / SAMPLE_TIME_UNIT * SAMPLE_TIME_UNIT;
        if (sample + 1 == end || sample[1].thread != sample->thread) {
            buffer_put_varint(&block, sample->thread);
            buffer_put_varint(&block, (uint64_t)(sample + 1 - run));
            run = sample + 1;
        }
        int64_t passed = MIN(sample->time - previous.time, SAMPLE_TIME_MAX / 4);
        put_time(&times, passed);
        put_time(&weights, sample->weight - (metric == METRIC_CPU ? previous.weight : passed));
        uint64_t stack = page_stack(page, sample->stack);
        buffer_put_varint(&stacks, metric == METRIC_CPU ? stack : stack * THREAD_STATE_COUNT + sample->state);
        previous = *sample;
    }
    buffer_append(&block, buffer_text(&times), times.length);
    buffer_append(&block, buffer_text(&weights), weights.length);
    buffer_append(&block, buffer_text(&stacks), stacks.length);
    bool has_labels = page->recording->label_set_count > 1;
    buffer_put_varint(&block, has_labels);
    for (size_t i = 0; has_labels && i < samples->count; i++)
        buffer_put_varint(&block, number_of(&page->label_sets, samples->items[i].labels));
    CLEANUP(free) char *name = xformat("%s-samples-%zu", metric_info(metric)->name, step);
    return document_block(page->json.out, name, &block);
}

static struct error *write_steps(struct page *page, enum metric metric, enum sample_kind kind)
{
    const int64_t *times = page->sample_times.items;
    CLEANUP(vec_deinit) sample_vec samples = {0};
    size_t written = 0;
    VEC_RESIZE(&page->sample_steps[kind], page->sample_times.count);
    for (size_t step = page->sample_times.count - 1; step && written < MOST_SAMPLES; step--) {
        struct sample_query query = {kind, times[step - 1], times[step]};
        struct sample_condition condition;
        TRY(samples_condition(page->recording, kind, query.since, query.until, &condition));
        if (metric_sample_count(page->recording, metric, query.since, query.until) == UNKNOWN)
            continue;
        samples.count = 0;
        TRY(metric_samples_visit(page->filter, metric, &query, samples_append, &samples));
        samples_sort(&samples, page->recording);
        TRY(write_block(page, metric, step, &samples));
        page->sample_steps[kind].items[step] = (struct page_sample_step){true, samples.count, condition.grain};
        written += samples.count;
    }
    return NULL;
}

struct error *page_write_samples(struct page *page)
{
    if (page->has_metric[METRIC_CPU])
        TRY(write_steps(page, METRIC_CPU, SAMPLES_CPU));
    return page->has_metric[METRIC_WALL] ? write_steps(page, METRIC_WALL, SAMPLES_WALL) : NULL;
}

void page_describe_samples(struct page *page)
{
    struct json *json = &page->json;
    json_begin_object(json, "samples");
    json_int(json, "unit", SAMPLE_TIME_UNIT);
    /* The clock has gaps between runs. */
    if (page->recording->run_count == 2)
        json_int(json, "unixTime", recording_unix_time(page->recording, 0));
    json_begin_array(json, "times");
    VEC_FOREACH (time, &page->sample_times)
        json_int(json, NULL, *time);
    json_end_array(json);
    for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
        json_begin_array(json, kind == SAMPLES_CPU ? "cpu" : "wall");
        VEC_FOREACH (step, &page->sample_steps[kind]) {
            if (!step->is_written) {
                json_null(json, NULL);
                continue;
            }
            json_begin_object(json, NULL);
            json_uint(json, "count", step->count);
            json_int(json, "grain", step->grain);
            json_end_object(json);
        }
        json_end_array(json);
    }
    json_end_object(json);
}
