#include "analysis/trace/iterations.h"

static struct error *choose_only_phase(const struct recording *recording, struct selection *selection)
{
    if (recording->phase_count < 2)
        return error_hint(error_new(STATUS_FAILED, "%s has no phases, and so no iterations", recording->path),
                          "Mark the loop with sonde_phase_begin() and sonde_phase_end().");
    const char *name = recording->phases[1].name;
    for (uint32_t id = 2; id < recording->phase_count; id++)
        if (recording->phases[id].name != name)
            return error_hint(error_new(STATUS_FAILED, "%s has several phases, such as %s and %s", recording->path,
                                        name, recording->phases[id].name),
                              "Name one: with --phase, or in a rule with `during`.");
    selection->phase = "*";
    return NULL;
}

struct error *iterations_count(const struct recording *recording, struct selection *selection, int64_t *out)
{
    if (!selection->phase)
        TRY(choose_only_phase(recording, selection));
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(recording, selection, &filter));

    int64_t since = recording->checkpoints[filter->first].time, until = recording->checkpoints[filter->last].time;
    *out = 0;
    for (uint32_t id = 1; id < recording->phase_count; id++) {
        const struct phase *phase = &recording->phases[id];
        if (!filter->phases[id] || !filter->threads[phase->thread] || (phase->failure && !selection->include_failed))
            continue;
        bool has_ended = phase->ended != UNKNOWN;
        if (!filter->is_whole_time && (phase->started >= until || (has_ended && phase->ended <= since)))
            continue;
        if (!has_ended || (!filter->is_whole_time && (phase->started < since || phase->ended > until)))
            return error_hint(error_new(STATUS_FAILED, "only a part of repetition %lld of %s is in the time range",
                                        (long long)phase->repetition, phase->name),
                              "Choose a range that holds whole repetitions.");
        if (phase->iterations <= 0)
            return error_hint(error_new(STATUS_FAILED, "repetition %lld of %s has no iteration count",
                                        (long long)phase->repetition, phase->name),
                              "Give one to sonde_phase_begin() or sonde_phase_set_iterations().");
        *out = wrapping_add(*out, phase->iterations);
    }
    if (*out <= 0)
        return error_hint(
            error_new(STATUS_FAILED, "no repetition of %s passed in %s", selection->phase, recording->path),
            "`sonde calls` says why they failed.");
    return NULL;
}
