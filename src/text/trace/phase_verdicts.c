#include "text/trace/phase_verdicts.h"

#include <inttypes.h>

#include "base/units.h"
#include "text/figures.h"

enum {
    MOST_ROWS_AFTER_RUN = 40,
    MOST_WARNINGS = 10,
};

static void add_columns(struct table *table, const struct recording *recording, const struct repetitions *repetitions)
{
    bool any_traced = false, many_threads = false;
    for (size_t i = 0; i < repetitions->count; i++) {
        any_traced |= repetitions->items[i].events != UNKNOWN;
        many_threads |=
            recording->phases[repetitions->items[i].id].thread != recording->phases[repetitions->items[0].id].thread;
    }
    const struct column columns[] = {
        {"verdict", "Verdict", CELL_TEXT, .keep_whole = true},
        {"phase", "Phase", CELL_TEXT},
        {"repetition", "Rep", CELL_NUMBER},
        {"pid", NULL, CELL_NUMBER},
        {"tid", many_threads ? "TID" : NULL, CELL_NUMBER, .optional = true},
        {"iterations", "Iterations", CELL_COUNT},
        {"elapsed", "Elapsed", CELL_DURATION},
        {"events", any_traced ? "Events" : NULL, CELL_COUNT, .optional = true},
        {"dropped", any_traced ? "Dropped" : NULL, CELL_COUNT, .optional = true},
        {"voluntary_switches", "Waits", CELL_COUNT, .optional = true},
        {"involuntary_switches", "Preempted", CELL_COUNT, .optional = true},
        {"failure", repetitions->failed ? "Why" : NULL, CELL_TEXT},
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        table_column(table, columns[i]);
}

void phase_verdicts_fill(struct table *table, const struct recording *recording, const struct repetitions *repetitions)
{
    static const enum style styles[] = {
        [VERDICT_PASS] = STYLE_GOOD, [VERDICT_FAIL] = STYLE_BAD, [VERDICT_OPEN] = STYLE_WARNING};
    add_columns(table, recording, repetitions);
    for (size_t i = 0; i < repetitions->count; i++) {
        const struct repetition *repetition = &repetitions->items[i];
        const struct phase *phase = &recording->phases[repetition->id];
        const struct thread *thread = &recording->threads[phase->thread];
        table_text(table, verdict_name(repetition->verdict));
        table_style(table, styles[repetition->verdict]);
        table_text(table, phase->name);
        const int64_t figures[] = {phase->repetition,
                                   recording->processes[thread->process].pid,
                                   thread->tid,
                                   phase->iterations,
                                   repetition->elapsed,
                                   repetition->events,
                                   repetition->dropped,
                                   repetition->voluntary_switches,
                                   repetition->involuntary_switches};
        for (size_t column = 0; column < COUNT_OF(figures); column++)
            figures_add_known(table, figures[column]);
        table_text(table, phase->failure);
        if (!phase->failure)
            table_show_as(table, "");
    }
}

void phase_failures_warn(const struct recording *recording, const struct repetitions *repetitions,
                         const char *consequence)
{
    size_t named = 0;
    for (size_t i = 0; i < repetitions->count && named < MOST_WARNINGS; i++) {
        const struct phase *phase = &recording->phases[repetitions->items[i].id];
        if (!phase->failure)
            continue;
        print_warning("FAIL: phase '%s', repetition %" PRId64 " (%s)%s", phase->name, phase->repetition, phase->failure,
                      consequence);
        named++;
    }
    if (named < repetitions->failed)
        print_warning("%s more repetitions failed; `sonde calls --repetitions` lists them all",
                      format_count((int64_t)(repetitions->failed - named)).text);
}

struct error *phase_verdicts_print(const char *path, bool quiet, size_t *failed)
{
    CLEANUP(recording_close) struct recording *recording = NULL;
    TRY(recording_open_outline(path, &recording));
    CLEANUP(repetitions_deinit) struct repetitions repetitions = {0};
    TRY(repetitions_read(recording, NULL, &repetitions));

    /* After --append, the repetitions of earlier runs have been judged already. */
    size_t kept = 0;
    repetitions.failed = 0;
    for (size_t i = 0; i < repetitions.count; i++) {
        const struct thread *thread = &recording->threads[recording->phases[repetitions.items[i].id].thread];
        if (recording->processes[thread->process].run + 1 != recording->run_count)
            continue;
        repetitions.failed += repetitions.items[i].verdict == VERDICT_FAIL;
        repetitions.items[kept++] = repetitions.items[i];
    }
    repetitions.count = kept;
    *failed = repetitions.failed;

    if (quiet || kept > MOST_ROWS_AFTER_RUN) {
        phase_failures_warn(recording, &repetitions, "");
        if (!quiet)
            print_note("%s repetitions PASS, %s FAIL; `sonde calls --repetitions` lists them",
                       format_count((int64_t)(kept - *failed)).text, format_count((int64_t)*failed).text);
    } else if (kept) {
        CLEANUP(table_deinit) struct table table = {0};
        phase_verdicts_fill(&table, recording, &repetitions);
        fputc('\n', stderr);
        table_print_aligned(&table, stderr);
    }
    return NULL;
}
