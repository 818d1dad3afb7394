#include "text/trace/choices_view.h"

#include "analysis/names/abbreviate.h"
#include "base/files.h"
#include "base/units.h"

enum {
    MOST_NAMED = 8,
    NAME_WIDTH = 100,
};

typedef VEC(const struct trace_choice *) choice_vec;

/* A function that has code of its own is of more interest than one that was always inlined. */
static int rank_of(const struct trace_choice *choice)
{
    return choice->symbol ? 2 * (int)choice->outcome : 1;
}

static int compare_choices(const void *a, const void *b)
{
    const struct trace_choice *first = *(const struct trace_choice *const *)a,
                              *second = *(const struct trace_choice *const *)b;
    return rank_of(first) != rank_of(second) ? rank_of(second) - rank_of(first) : COMPARE(first, second);
}

static choice_vec sorted_choices(const struct choices *choices)
{
    choice_vec sorted = {0};
    VEC_FOREACH (choice, &choices->items)
        VEC_PUSH(&sorted, choice);
    VEC_SORT(&sorted, compare_choices);
    return sorted;
}

void choices_fill(struct table *table, const struct choices *choices, size_t limit)
{
    table_column(table, (struct column){"outcome", "Outcome", CELL_TEXT, .keep_whole = true});
    table_column(table, (struct column){"name", "Function", CELL_TEXT, .shorten = SHORTEN_MIDDLE});
    table_column(table, (struct column){"symbol", NULL, CELL_TEXT});
    table_column(table, (struct column){"module", "Module", CELL_TEXT, .style = STYLE_DIM, .optional = true});
    table_column(table, (struct column){"reason", "Why", CELL_TEXT});
    CLEANUP(vec_deinit) choice_vec sorted = sorted_choices(choices);
    for (size_t i = 0; i < sorted.count && (!limit || i < limit); i++) {
        const struct trace_choice *choice = sorted.items[i];
        table_text(table, choice_outcome_name(choice->outcome));
        table_style(table, choice->outcome == CHOICE_TRACED ? STYLE_GOOD : STYLE_WARNING);
        table_text(table, choice->name);
        table_text(table, choice->symbol);
        table_text(table, choice->module);
        table_show_as(table, path_basename(choice->module));
        table_text(table, choice->reason);
        if (!choice->reason)
            table_show_as(table, "");
    }
}

void choices_print_summary(const struct choices *choices, FILE *stream)
{
    size_t total = choices->items.count, doubtful = total - choices->counts[CHOICE_TRACED];
    if (!total)
        return;
    style_print(stream, STYLE_PLAIN, "Patched %s of the %s function%s that --trace-function matched%s\n",
                format_count((int64_t)(total - choices->counts[CHOICE_REFUSED])).text,
                format_count((int64_t)total).text, total == 1 ? "" : "s", doubtful ? ":" : ".");
    CLEANUP(vec_deinit) choice_vec sorted = sorted_choices(choices);
    for (size_t i = 0; i < sorted.count && i < MIN(doubtful, MOST_NAMED); i++) {
        const struct trace_choice *choice = sorted.items[i];
        CLEANUP(free) char *name = abbreviate_name(choice->name, NAME_WIDTH);
        CLEANUP(free)
        char *line = xformat("%s%s: %s", choice->outcome == CHOICE_REFUSED ? "refused " : "", name, choice->reason);
        fputs("  ", stream);
        style_wrap(stream, STYLE_WARNING, 2, line);
    }
    if (doubtful > MOST_NAMED)
        style_print(stream, STYLE_DIM, "  … and %s more; `sonde calls --patched` lists them\n",
                    format_count((int64_t)(doubtful - MOST_NAMED)).text);
}

static struct error *print_recorded_choices(const char *path, bool quiet)
{
    CLEANUP(recording_close) struct recording *recording = NULL;
    TRY(recording_open_outline(path, &recording));
    CLEANUP(choices_deinit) struct choices choices;
    TRY(choices_read(recording, &choices));
    if (quiet && choices.counts[CHOICE_REFUSED]) {
        print_warning("--trace-function refused %s of %s functions; `sonde calls --patched` says why",
                      format_count((int64_t)choices.counts[CHOICE_REFUSED]).text,
                      format_count((int64_t)choices.items.count).text);
    } else if (!quiet && choices.items.count) {
        fputc('\n', stderr);
        choices_print_summary(&choices, stderr);
    }
    return NULL;
}

void choices_print_after_run(const char *path, bool quiet)
{
    CLEANUP(error_free) struct error *error = print_recorded_choices(path, quiet);
    if (error)
        print_failure(error);
}
