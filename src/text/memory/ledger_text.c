/* `sonde memory` for people. */
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "text/memory/ledger_view.h"
#include "text/memory/memory_frames.h"

enum {
    TIMELINE_ROWS = 12,
    NOTABLE_BYTES = 1 << 20
};

static void print_sentence(enum style style, const char *format, ...) PRINTF_LIKE(2);
static void print_sentence(enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    printf("  ");
    style_wrap(stdout, style, 2, text);
}

static void print_heading(const char *title)
{
    putchar('\n');
    style_print(stdout, STYLE_HEADING, "%s\n", title);
}

/* ---- The rows ---- */

static void add_share(struct table *table, int64_t bytes, int64_t rss)
{
    table_figure(table, bytes);
    for (int column = 0; column < 2; column++) {
        if (bytes == UNKNOWN)
            table_null(table);
        else
            table_real(table, percent_of(bytes, rss));
    }
}

static void print_rows(const struct ledger_view *view)
{
    const struct ledger_point *peak = &view->ledger->peak.point, *last = &view->ledger->last.point;
    bool with_last = peak->time != last->time && !view->is_snapshot;
    const struct ledger_point *main = view->is_snapshot ? last : peak;
    CLEANUP(free)
    char *peak_title = view->is_snapshot ? xstrdup("Now") : xformat("Peak, %s", format_duration(peak->time).text);
    CLEANUP(free) char *last_title = xformat("Last, %s", format_duration(last->time).text);
    CLEANUP(table_deinit) struct table table = {.indent = 2};
    table_column(&table, (struct column){NULL, "Resident memory", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){NULL, peak_title, CELL_BYTES});
    table_column(&table, (struct column){NULL, "", CELL_PERCENT});
    table_column(&table, (struct column){NULL, "", CELL_BAR});
    table_column(&table, (struct column){NULL, with_last ? last_title : NULL, CELL_BYTES});
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .style = STYLE_DIM, .optional = true});
    for (unsigned row = 0; row < LEDGER_ROWS; row++) {
        int64_t bytes = ledger_row_value(main, row), last_bytes = ledger_row_value(last, row);
        if (bytes <= 0 && last_bytes <= 0 && row != LEDGER_ROWS - 1)
            continue;
        table_text(&table, ledger_row_info(row)->title);
        add_share(&table, bytes, main->rss);
        table_figure(&table, last_bytes);
        table_text(&table, ledger_row_info(row)->meaning);
    }
    table_text(&table, "RSS");
    table_style(&table, STYLE_HEADING);
    table_int(&table, main->rss);
    table_style(&table, STYLE_HEADING);
    table_text(&table, "");
    table_text(&table, "");
    table_int(&table, last->rss);
    table_style(&table, STYLE_HEADING);
    table_text(&table, "");
    putchar('\n');
    table_print_aligned(&table, stdout);
}

/* ---- What they mean ---- */

static void explain_untouched(const char *what, int64_t whole, int64_t resident)
{
    if (whole != UNKNOWN && whole - known_or_zero(resident) >= MAX(NOTABLE_BYTES, whole / 10))
        print_sentence(STYLE_PLAIN, "%s %s, of which %s is not in RSS: never touched, or swapped out.", what,
                       format_size(whole).text, format_size(whole - known_or_zero(resident)).text);
}

static void tell_allocators_apart(const struct ledger_source *source)
{
    CLEANUP(buffer_deinit) struct buffer shares = {0};
    VEC_FOREACH (field, &source->fields)
        if (text_starts_with(field->name, LEDGER_LIVE_PREFIX))
            buffer_printf(&shares, "%s%s in %s", shares.length ? ", " : "", format_size(field->value).text,
                          field->name + strlen(LEDGER_LIVE_PREFIX));
    if (shares.length)
        print_sentence(STYLE_PLAIN, "At the last reading, the live heap was %s.", shares.data);
}

static void explain_allocator(const struct ledger_reading *last)
{
    const struct ledger_source *source = &last->sources[LEDGER_ALLOCATOR];
    int64_t age = ledger_allocator_age(&last->point);
    tell_allocators_apart(source);
    if (age != UNKNOWN)
        print_sentence(STYLE_DIM, "The statistics of %s were %s old at the last reading.",
                       source->name ? source->name : "the allocator", format_duration(age).text);
    else
        print_sentence(STYLE_DIM, "No statistics from the allocator: %s.", source->reason ? source->reason : "unknown");
    if (last->point.live_is_counted == 0)
        print_sentence(STYLE_DIM, "Sonde did not see every block, so the live heap is the allocator's figure, with its "
                                  "headers and rounding.");
    else if (last->point.live != UNKNOWN && last->point.allocator_overhead == UNKNOWN)
        print_sentence(STYLE_DIM, "The allocator's overhead is not known, and is counted as free.");
}

static void explain(const struct ledger_view *view)
{
    const struct ledger *ledger = view->ledger;
    const struct ledger_point *last = &ledger->last.point, *peak = view->is_snapshot ? last : &ledger->peak.point;
    const struct ledger_point *worst = ledger_worst_fragmentation(ledger);
    putchar('\n');
    if (ledger->has_unseen_allocator)
        print_sentence(STYLE_WARNING,
                       "Sonde did not see all of this process's allocations, so it cannot tell how much of "
                       "the heap is live. `sonde report` says what it missed.");
    if (worst)
        print_sentence(STYLE_WARNING,
                       "Fragmentation: at %s the allocator held %s that the program had freed, %s of RSS. It is not a "
                       "leak, and will be reused.",
                       format_duration(worst->time).text, format_size(worst->allocator_free).text,
                       format_percent(percent_of(worst->allocator_free, worst->rss)).text);
    explain_untouched("At the peak the live heap was", peak->live, peak->live_heap);
    explain_untouched("At the peak the program had mapped", peak->mapped, peak->mappings);
    if (peak->swap > 0)
        print_sentence(STYLE_PLAIN, "%s more is in swap.", format_size(peak->swap).text);
    if (last->highest_rss > peak->rss + MAX(NOTABLE_BYTES, peak->rss / 20))
        print_sentence(STYLE_PLAIN, "At some other moment RSS reached %s, by the kernel's count.%s",
                       format_size(last->highest_rss).text,
                       last->live_is_counted > 0 && !view->is_snapshot
                           ? " `sonde top -m peak` shows the heap at its highest."
                           : "");
    if (peak->mappings == UNKNOWN && !ledger->has_unseen_allocator && peak->unexplained >= peak->rss / 20)
        print_sentence(STYLE_PLAIN, "Large blocks, other allocators' heaps and the program's own mappings look alike "
                                    "from outside. `sonde run` tells them apart, with the heap on.");
    explain_allocator(&ledger->last);
}

/* ---- Over time ---- */

static void add_timeline_row(struct table *table, const struct ledger *ledger, const struct ledger_point *point)
{
    int64_t held = point->allocator_free, heap = point->live_heap == UNKNOWN ? point->heap_unsplit : point->live_heap;
    table_int(table, point->time);
    table_int(table, point->rss);
    table_real(table, percent_of(point->rss, ledger->peak.point.rss));
    table_figure(table, !heap && ledger->has_unseen_allocator ? UNKNOWN : heap);
    table_figure(table, held);
    table_figure(table, point->mappings);
    table_figure(table, point->files);
    table_int(table, MAX(point->rss - known_or_zero(heap) - known_or_zero(held) - known_or_zero(point->mappings) -
                             known_or_zero(point->files),
                         0));
    table_figure(table, point->live);
}

/* Prints one line for each stretch of time. It shows the highest reading in the stretch, and the latest if several are
 * equal. */
static void print_timeline(const struct ledger *ledger)
{
    static const char *const titles[] = {"Heap", "Held free", "Mappings", "Files", "Other"};
    if (ledger->points.count < 2)
        return;
    CLEANUP(table_deinit) struct table table = {.indent = 2};
    table_column(&table, (struct column){NULL, "Time", CELL_DURATION});
    table_column(&table, (struct column){NULL, "RSS", CELL_BYTES});
    table_column(&table, (struct column){NULL, "", CELL_BAR});
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_column(&table, (struct column){NULL, titles[i], CELL_BYTES});
    table_column(&table, (struct column){NULL, "Live, in all", CELL_BYTES, .optional = true});

    const struct ledger_point *first = ledger->points.items, *last = &VEC_LAST(&ledger->points), *best = first;
    int64_t span = ledger->points.count <= TIMELINE_ROWS ? 1 : (last->time - first->time) / (TIMELINE_ROWS - 1) + 1;
    for (const struct ledger_point *point = first + 1; point <= last; point++) {
        if (point == last || (point->time - first->time) / span != (best->time - first->time) / span) {
            add_timeline_row(&table, ledger, best);
            best = point;
        } else if (point->rss >= best->rss) {
            best = point;
        }
    }
    add_timeline_row(&table, ledger, last);
    print_heading("Over time");
    table_print_aligned(&table, stdout);
}

static void print_cgroup(const struct ledger_reading *last)
{
    const struct ledger_source *source = &last->sources[LEDGER_CGROUP];
    const struct ledger_point *point = &last->point;
    print_heading("Cgroup, with all its processes");
    if (point->cgroup_usage == UNKNOWN) {
        print_sentence(STYLE_DIM, "Not known: %s.", source->reason ? source->reason : "it could not be read");
        return;
    }
    CLEANUP(table_deinit) struct table table = {.indent = 2};
    table_column(&table, (struct column){NULL, "Usage", CELL_BYTES});
    table_column(&table, (struct column){NULL, "Working set", CELL_BYTES});
    table_column(&table, (struct column){NULL, "Limit", CELL_BYTES});
    table_column(&table, (struct column){NULL, "OOM kills", CELL_COUNT});
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .shorten = SHORTEN_START, .style = STYLE_DIM});
    table_int(&table, point->cgroup_usage);
    table_figure(&table, point->cgroup_working_set);
    table_figure(&table, point->cgroup_limit);
    if (point->cgroup_limit == UNKNOWN)
        table_show_as(&table, "none");
    table_figure(&table, point->cgroup_oom_kills);
    table_style(&table, point->cgroup_oom_kills > 0 ? STYLE_BAD : STYLE_PLAIN);
    table_text(&table, source->name ? source->name : "");
    table_print_aligned(&table, stdout);
}

void ledger_print_text(const struct ledger_view *view)
{
    const struct ledger *ledger = view->ledger;
    style_print(stdout, STYLE_HEADING, "Memory of %s (pid %" PRId64 ")", view->name, view->pid);
    if (ledger->process_count > 1)
        style_print(stdout, STYLE_DIM, ", the largest of %u; --process picks another", ledger->process_count);
    putchar('\n');
    print_rows(view);
    explain(view);
    print_timeline(ledger);
    print_cgroup(&ledger->last);
}
