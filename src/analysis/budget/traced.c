#include "analysis/budget/traced.h"

#include <fnmatch.h>

#include "analysis/names/function_glob.h"
#include "analysis/profile.h"
#include "analysis/trace/calls.h"
#include "analysis/trace/choices.h"
#include "base/alloc.h"
#include "base/text.h"

/* Says for each function whether any call to it was traced, in any part of the recording. */
static struct error *find_traced_functions(const struct recording *recording, bool **out)
{
    CLEANUP(profile_destroy) struct profile *calls = NULL;
    TRY(profile_read(recording, &(struct selection){.include_failed = true}, METRIC_CALLS, &calls));
    *out = xcalloc(recording->function_count, sizeof **out);
    for (size_t i = 0; i < calls->entry_count; i++)
        (*out)[stack_frame(recording, calls->entries[i].stack)->function] = true;
    return NULL;
}

static bool *modules_of(const struct recording *recording, const bool *functions)
{
    bool *modules = xcalloc(recording->module_count, sizeof *modules);
    for (uint32_t id = 1; id < recording->function_count; id++)
        modules[recording->functions[id].module] |= functions[id];
    return modules;
}

struct error *traced_modules_find(const struct recording *recording, bool **out)
{
    CLEANUP(free) bool *traced = NULL;
    TRY(find_traced_functions(recording, &traced));
    *out = modules_of(recording, traced);
    return NULL;
}

static struct error *weigh_muting(const struct recording *recording, const bool *functions, struct standing *standing)
{
    CLEANUP(calls_destroy) struct calls *calls = NULL;
    TRY(calls_read(recording, &(struct selection){.include_failed = true}, &calls));
    for (const struct call_phase *phase = calls->phases; phase < calls->phases + calls->phase_count; phase++) {
        for (const struct call_function *row = phase->functions; row < phase->functions + phase->function_count; row++)
            if (row->untimed && functions[row->function])
                standing_add_gap(standing, "muted-calls", "record with --trace-mute off",
                                 "some calls of %s were counted but not timed",
                                 recording->functions[row->function].name);
    }
    return NULL;
}

static void weigh_choice(const struct trace_choice *choice, struct standing *standing)
{
    static const char *const causes[] = {[CHOICE_PARTIAL] = "inlined-calls",
                                         [CHOICE_SHARED] = "merged-functions",
                                         [CHOICE_REFUSED] = "not-instrumented"};
    if (choice->outcome == CHOICE_TRACED)
        return;
    standing_add_gap(standing, causes[choice->outcome], "build it with -finstrument-functions, and record with --trace",
                     "%s was not counted exactly: %s", choice->name, choice->reason);
    standing->may_be_high |= choice->outcome == CHOICE_SHARED;
}

/* A function that was never called is in no stack, so it is found by its name. */
static void weigh_choices(const struct recording *recording, const struct choices *choices, const struct rule *rule,
                          const bool *functions, struct standing *standing)
{
    VEC_FOREACH (choice, &choices->items)
        if (text_equal(rule->function, choice->name) || fnmatch(rule->function, choice->name, 0) == 0)
            weigh_choice(choice, standing);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct trace_choice *choice =
            functions[id] ? choices_find(choices, recording->functions[id].short_name) : NULL;
        if (choice)
            weigh_choice(choice, standing);
    }
}

struct error *traced_weigh_rule(const struct recording *recording, const struct rule *rule, const bool *functions,
                                struct standing *standing)
{
    CLEANUP(free) bool *traced = NULL;
    TRY(find_traced_functions(recording, &traced));
    CLEANUP(free) bool *modules = modules_of(recording, traced);
    CLEANUP(free) char *name = NULL;
    CLEANUP(choices_deinit) struct choices choices;
    TRY(choices_read(recording, &choices));
    CLEANUP(interner_deinit) struct interner patched = {0};
    VEC_FOREACH (choice, &choices.items)
        intern(&patched, choice->name);
    TRY(function_glob_find_uninstrumented(recording, rule->function, modules, traced, &patched, &name));
    weigh_choices(recording, &choices, rule, functions, standing);
    if (name)
        standing_add_gap(standing, "not-instrumented",
                         "name it with --trace-function, or build it with -finstrument-functions and without the "
                         "attribute no_instrument_function",
                         "%s has no traced call, and is not known to be instrumented", name);
    return rule->metric == METRIC_SELF_TIME ? weigh_muting(recording, functions, standing) : NULL;
}
