/* `sonde leaks` for people. */
#include <inttypes.h>

#include "base/text.h"
#include "text/figures.h"
#include "text/memory/leaks_view.h"
#include "text/memory/memory_frames.h"

enum {
    MOST_GAPS = 5,
    MOST_LEVELLED = 3
};

static const char *const kind_titles[LEAK_KINDS] = {"Directly lost", "Indirectly lost", "Still reachable",
                                                    "Live, not scanned"};
static const enum style kind_styles[LEAK_KINDS] = {STYLE_BAD, STYLE_WARNING, STYLE_HEADING, STYLE_HEADING};

static struct phrase describe_bytes(struct estimate bytes)
{
    struct phrase phrase;
    if (bytes.variance > 0)
        snprintf(phrase.text, sizeof phrase.text, "~%s %s", format_size(bytes.value).text,
                 format_margin(bytes, METRIC_LIVE).text);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s", format_size(bytes.value).text);
    return phrase;
}

static struct phrase describe_amount(struct leak_amount amount, double variance)
{
    struct phrase phrase = describe_bytes((struct estimate){amount.bytes, variance});
    size_t length = strlen(phrase.text);
    snprintf(phrase.text + length, sizeof phrase.text - length, " in %s%s block%s", variance > 0 ? "~" : "",
             format_count(amount.blocks).text, amount.blocks == 1 ? "" : "s");
    return phrase;
}

/* ---- The verdict ---- */

static void print_verdict(const struct leaks *leaks)
{
    struct leak_amount lost = leaks_lost(leaks);
    const struct standing *standing = &leaks->standing;
    if (!leaks->scanned_count)
        style_print(stdout, STYLE_WARNING, "No leak scan ran, so it is not known what was lost\n");
    else if (standing->kind == STANDING_UNKNOWN)
        style_print(stdout, STYLE_WARNING, "It is not known what was lost\n");
    else if (lost.blocks)
        style_print(stdout, STYLE_BAD, "Leaked %s%s\n", describe_amount(lost, 0).text, standing_mark(standing).text);
    else if (standing_is_flawed(standing))
        style_print(stdout, STYLE_WARNING, "No leaks in what was scanned%s\n", standing_mark(standing).text);
    else
        style_print(stdout, STYLE_GOOD, "No leaks\n");
}

/* The gaps name the processes that lack a whole scan. This says what else is wrong, or else what to do. */
static void print_standing(const struct leaks *leaks)
{
    const struct standing *standing = &leaks->standing;
    if (!standing_is_flawed(standing) || text_equal(standing->cause, "not-recorded"))
        return;
    bool is_gap = text_equal(standing->cause, "unscanned-process") || text_equal(standing->cause, "incomplete-scan");
    if (is_gap && !*standing->remedy)
        return;
    CLEANUP(free) char *text = is_gap ? xformat("Remedy: %s.", standing->remedy) : standing_explain(standing);
    printf("  ");
    style_wrap(stdout, STYLE_DIM, 2, text);
}

static void print_gaps(const struct leaks_view *view)
{
    const struct leaks *leaks = view->leaks;
    for (size_t i = 0; i < MIN(leaks->gaps.count, MOST_GAPS); i++) {
        const struct leak_gap *gap = &leaks->gaps.items[i];
        const struct process *process = &view->recording->processes[gap->process];
        CLEANUP(free)
        char *text = xformat(gap->was_scanned ? "The scan of %s (pid %" PRId64 ") is incomplete: %s."
                                              : "%s (pid %" PRId64 ") was not scanned: %s.",
                             process->name, process->pid, gap->reason);
        printf("  ");
        style_wrap(stdout, gap->was_scanned ? STYLE_WARNING : STYLE_PLAIN, 2, text);
    }
    if (leaks->gaps.count > MOST_GAPS)
        style_print(stdout, STYLE_DIM, "  … and %s more processes\n",
                    format_count((int64_t)leaks->gaps.count - MOST_GAPS).text);
    for (uint32_t id = 1; id < view->recording->notice_count; id++) {
        const struct notice *notice = &view->recording->notices[id];
        if (text_equal(notice->kind, "protected-blocks") || text_equal(notice->kind, "cautious-scan")) {
            CLEANUP(free) char *text = xformat("Note: %s.", notice->message);
            printf("  ");
            style_wrap(stdout, STYLE_DIM, 2, text);
            break;
        }
    }
}

static void add_total(struct table *table, const char *title, struct leak_amount amount, double variance,
                      const char *meaning)
{
    table_text(table, title);
    table_int(table, amount.bytes);
    if (variance > 0)
        table_show_as(table, describe_bytes((struct estimate){amount.bytes, variance}).text);
    table_int(table, amount.blocks);
    table_text(table, meaning);
}

static void print_totals(const struct leaks_view *view)
{
    const struct leaks *leaks = view->leaks;
    CLEANUP(table_deinit) struct table table = {.indent = 2};
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){NULL, "Size", CELL_BYTES});
    table_column(&table, (struct column){NULL, "Blocks", CELL_COUNT});
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .style = STYLE_DIM, .optional = true});
    if (leaks->standing.kind != STANDING_UNKNOWN) {
        add_total(&table, kind_titles[LEAK_DIRECT], leaks->totals[LEAK_DIRECT], 0, "nothing points to them");
        add_total(&table, kind_titles[LEAK_INDIRECT], leaks->totals[LEAK_INDIRECT], 0, "only lost blocks do");
        add_total(&table, kind_titles[LEAK_REACHABLE], leaks->totals[LEAK_REACHABLE], 0,
                  view->with_reachable ? "not leaks" : "not leaks; --all lists them");
    }
    if (leaks->has_live)
        add_total(&table, kind_titles[LEAK_LIVE], leaks->totals[LEAK_LIVE], leaks->live_variance, "in use, or lost");
    if (leaks->suppressions.count)
        add_total(&table, "Suppressed", leaks->suppressed, 0, "");
    if (table_row_count(&table)) {
        putchar('\n');
        table_print_aligned(&table, stdout);
    }
}

/* ---- Leaks ---- */

static void print_blocks(const struct leaks_view *view, const struct leak_entry *entry)
{
    for (size_t i = 0; i < entry->block_count; i++) {
        const struct leak_block *block = &entry->blocks[i];
        printf("    0x%012" PRIx64 "  %s bytes", block->address, format_count(block->size).text);
        if (view->leaks->scanned_count + view->leaks->unscanned_count > 1)
            printf("  in pid %" PRId64, view->recording->processes[block->process].pid);
        putchar('\n');
    }
    int64_t unlisted = entry->leak->amount.blocks - (int64_t)entry->block_count;
    if (unlisted > 0 && entry->leak->kind != LEAK_LIVE)
        style_print(stdout, STYLE_DIM, "    … and %s blocks that the scan did not list\n", format_count(unlisted).text);
}

static void print_omitted(const struct leaks_view *view, const struct leak *last)
{
    const struct leak *end = view->leaks->items.items + view->leaks->items.count;
    int64_t count = 0, bytes = 0;
    for (const struct leak *leak = last + 1; leak < end && leak->kind == last->kind; leak++) {
        count += leak->amount.blocks > 0;
        bytes = wrapping_add(bytes, leak->amount.bytes);
    }
    if (!count)
        return;
    putchar('\n');
    style_print(stdout, STYLE_DIM, "… and %s from %s more stack%s; -n 0 shows all\n", format_size(bytes).text,
                format_count(count).text, count == 1 ? "" : "s");
}

static void print_leaks(const struct leaks_view *view, enum leak_kind first, enum leak_kind last)
{
    for (struct leak_entry entry = {0}; leaks_view_next(view, &entry);) {
        const struct leak *leak = entry.leak;
        if (leak->kind < first || leak->kind > last)
            continue;
        putchar('\n');
        style_print(stdout, kind_styles[leak->kind], "%s: %s", kind_titles[leak->kind],
                    describe_amount(leak->amount, leak->variance).text);
        if (leak->holds.blocks)
            printf(", which holds another %s", describe_amount(leak->holds, 0).text);
        putchar('\n');
        frames_print(view->recording, leak->stack, leak->site, view->depth);
        if (view->blocks)
            print_blocks(view, &entry);
        if (entry.rank + 1 == view->limit)
            print_omitted(view, leak);
    }
}

static void print_suppressions(const struct leaks *leaks)
{
    if (!leaks->suppressions.count)
        return;
    CLEANUP(table_deinit) struct table table = {0};
    table_column(&table, (struct column){NULL, "Blocks", CELL_COUNT});
    table_column(&table, (struct column){NULL, "Size", CELL_BYTES});
    table_column(&table, (struct column){NULL, "Suppression", CELL_TEXT});
    VEC_FOREACH (hits, &leaks->suppressions) {
        table_int(&table, hits->amount.blocks);
        table_int(&table, hits->amount.bytes);
        table_textf(&table, "%s%s%s", suppression_prefix(hits->pattern), hits->pattern,
                    hits->amount.blocks ? "" : "  (unused)");
    }
    putchar('\n');
    table_print_aligned(&table, stdout);
}

/* ---- Growth ---- */

static void print_shape(const struct growth_site *site)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    int64_t top = 1;
    for (uint32_t i = 0; i < site->shape_count; i++)
        top = MAX(top, site->shape[i]);
    printf("  %s", style_code(stdout, STYLE_ACCENT));
    for (uint32_t i = 0; i < site->shape_count; i++)
        printf("%s", bars[(size_t)((double)MAX(site->shape[i], 0) / (double)top * 7 + 0.5)]);
    printf("%s\n", style_code(stdout, STYLE_PLAIN));
}

static void print_growing(const struct leaks_view *view, const struct growth_site *site)
{
    const char *about = site->gain.variance > 0 ? "~" : "", *what = site->metric == METRIC_MAPPED ? " mapped" : "";
    putchar('\n');
    if (site->verdict == GROWTH_STEADY)
        style_print(stdout, STYLE_BAD, "Growing: %s%s/s, to %s%s%s", about, format_size(site->rate).text, about,
                    format_size(site->bytes).text, what);
    else
        style_print(stdout, STYLE_HEADING, "Levelled off: %s%s%s, since %s", about, format_size(site->bytes).text, what,
                    format_duration(site->until).text);
    if (site->gain.variance > 0)
        printf(" (%s)", format_margin(site->gain, METRIC_LIVE).text);
    print_shape(site);
    frames_print(view->recording, site->stack, site->site, view->depth);
}

static void print_growth(const struct leaks_view *view)
{
    size_t counts[GROWTH_STEADY + 1] = {0}, omitted = 0;
    VEC_FOREACH (site, &view->growth->sites) {
        size_t limit = site->verdict == GROWTH_STEADY ? view->limit : MIN(view->limit, MOST_LEVELLED);
        if (++counts[site->verdict] <= limit || !limit)
            print_growing(view, site);
        else
            omitted++;
    }
    if (omitted)
        style_print(stdout, STYLE_DIM, "… and %zu more that grew; -n 0 shows all\n", omitted);
    if (counts[GROWTH_STEADY])
        return;
    putchar('\n');
    const struct standing *growth = &view->growth->standing;
    if (growth->kind == STANDING_UNKNOWN)
        style_print(stdout, STYLE_WARNING, "It is not known whether anything keeps growing.\n");
    else if (view->growth->is_judged && standing_is_flawed(growth))
        style_print(stdout, STYLE_WARNING, "Nothing that was seen keeps growing%s.\n", standing_mark(growth).text);
    else if (view->growth->is_judged)
        style_print(stdout, STYLE_PLAIN, "Nothing keeps growing.\n");
    else
        style_print(stdout, STYLE_DIM,
                    "Too few checkpoints to judge growth: run for longer, or record with a shorter -i.\n");
}

void leaks_print_text(const struct leaks_view *view)
{
    print_verdict(view->leaks);
    print_gaps(view);
    print_standing(view->leaks);
    print_totals(view);
    print_leaks(view, LEAK_DIRECT, LEAK_INDIRECT);
    if (view->growth)
        print_growth(view);
    print_leaks(view, LEAK_REACHABLE, LEAK_LIVE);
    print_suppressions(view->leaks);
}
