/* The page's phases with their repetitions, and the traced calls in each. */
#include "analysis/trace/phases.h"

#include "analysis/json_known.h"
#include "analysis/trace/calls.h"
#include "analysis/trace/choices.h"
#include "analysis/trace/slowest.h"
#include "analysis/wall/waits.h"
#include "export/html/page.h"

enum {
    MOST_FUNCTIONS = 1000, /* of one phase */
    MOST_REPETITIONS = 1000,
    MOST_SLOW_CALLS = 100,
};

static void write_function(struct page *page, const struct choices *choices, const struct call_function *function)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_uint(json, "fn", number_of(&page->functions, function->function));
    json_known(json, "calls", function->calls);
    json_known(json, "allocs", function->allocs);
    json_known(json, "self", function->self);
    json_known(json, "total", function->total);
    json_known(json, "median", function->median);
    json_known(json, "p99", function->p99);
    json_known(json, "max", function->max);
    const struct trace_choice *choice =
        choices_find(choices, page->recording->functions[function->function].short_name);
    if (choice && choice->reason)
        json_string(json, "caveat", choice->reason);
    json_end_object(json);
}

static void write_phase(struct page *page, const struct choices *choices, const struct call_phase *phase)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_string(json, "name", phase->name);
    json_uint(json, "repetitions", phase->repetitions);
    json_uint(json, "failed", phase->failed);
    json_known(json, "iterations", phase->iterations);
    json_known(json, "elapsed", phase->elapsed);
    json_known(json, "calls", page->has_metric[METRIC_CALLS] ? phase->calls : UNKNOWN);
    json_known(json, "allocs", phase->allocs);
    json_double(json, "spread", phase->spread);
    json_uint(json, "functionCount", phase->function_count);
    json_begin_array(json, "functions");
    for (size_t i = 0; i < MIN(phase->function_count, MOST_FUNCTIONS); i++)
        write_function(page, choices, &phase->functions[i]);
    json_end_array(json);
    json_end_object(json);
}

static void write_repetition(struct page *page, const struct repetition *repetition)
{
    const struct phase *phase = &page->recording->phases[repetition->id];
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_string(json, "name", phase->name);
    json_uint(json, "thread", phase->thread);
    json_known(json, "number", phase->repetition);
    json_known(json, "iterations", phase->iterations);
    json_known(json, "started", phase->started);
    json_known(json, "elapsed", repetition->elapsed);
    json_string(json, "verdict", verdict_name(repetition->verdict));
    json_string(json, "failure", phase->failure);
    json_end_object(json);
}

static void write_slow_call(struct page *page, const struct slowest_call *call)
{
    struct json *json = &page->json;
    json_begin_object(json, NULL);
    json_uint(json, "fn", number_of(&page->functions, call->site.function));
    json_uint(json, "thread", call->stored.thread);
    json_int(json, "start", call->stored.start);
    json_int(json, "end", call->stored.end);
    json_int(json, "duration", call->stored.duration);
    if (call->parts.count) {
        const struct call_part *part = call->parts.items;
        json_begin_object(json, "part");
        json_string(json, "state", thread_state_title(part->state));
        json_int(json, "time", part->time);
        if (part->function)
            json_uint(json, "fn", number_of(&page->functions, part->function));
        json_end_object(json);
    }
    json_end_object(json);
}

struct error *page_write_phases(struct page *page)
{
    CLEANUP(repetitions_deinit) struct repetitions repetitions = {0};
    TRY(repetitions_read(page->recording, &page->selection, &repetitions));
    if (!repetitions.count && !page->has_metric[METRIC_CALLS])
        return NULL;
    CLEANUP(calls_destroy) struct calls *calls = NULL;
    TRY(calls_read(page->recording, &page->selection, &calls));
    CLEANUP(choices_deinit) struct choices choices;
    TRY(choices_read(page->recording, &choices));
    CLEANUP(slowest_deinit) struct slowest slowest;
    TRY(slowest_read(page->recording, &page->selection, NULL, MOST_SLOW_CALLS, &slowest));

    struct json *json = &page->json;
    json_begin_object(json, "calls");
    json_bool(json, "estimated", calls->allocs_estimated);
    json_begin_array(json, "phases");
    for (size_t i = 0; i < calls->phase_count; i++)
        write_phase(page, &choices, &calls->phases[i]);
    json_end_array(json);
    json_begin_array(json, "slowest");
    VEC_FOREACH (call, &slowest.calls)
        write_slow_call(page, call);
    json_end_array(json);
    json_bool(json, "slowestIsFull", slowest.calls.count == MOST_SLOW_CALLS);
    json_uint(json, "repetitionCount", repetitions.count);
    json_begin_array(json, "repetitions");
    for (size_t i = 0; i < MIN(repetitions.count, MOST_REPETITIONS); i++)
        write_repetition(page, &repetitions.items[i]);
    json_end_array(json);
    json_end_object(json);
    return NULL;
}
