/* sonde sites: block sizes, lifetimes and realloc chains of the lines that allocate most. */
#include "analysis/json_known.h"
#include "analysis/memory/memory_scope.h"
#include "analysis/memory/sites.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "text/figures.h"
#include "text/memory/memory_frames.h"

enum {
    DEFAULT_SITES = 5
};

/* One of a site's two histograms. */
struct histogram {
    const char *key, *limit_key, *title, *bounded, *unbounded;
    unsigned first_slot, class_count;
    int64_t (*limit)(unsigned class);
    struct formatted (*format)(int64_t value);
};

static const struct histogram histograms[] = {
    {"sizes", "at_most", "Size", "up to", "over", SITE_SIZES, SITE_SIZE_CLASSES, site_size_limit, format_size},
    {"lifetimes", "under", "Lifetime", "under", "over", SITE_LIFETIMES, SITE_LIFETIME_CLASSES, site_lifetime_limit,
     format_duration},
};

/* ---- For people ---- */

static void add_histogram(struct table *table, const struct histogram *histogram, const struct site *site)
{
    const int64_t *counts = site->counts + histogram->first_slot;
    double total = 0;
    for (unsigned class = 0; class < histogram->class_count; class ++)
        total += (double)counts[class];
    const char *title = histogram->title;
    for (unsigned class = 0; class < histogram->class_count; class ++) {
        if (counts[class] <= 0)
            continue;
        bool is_last = class == histogram->class_count - 1;
        table_text(table, title);
        table_textf(table, "%s %s", is_last ? histogram->unbounded : histogram->bounded,
                    histogram->format(histogram->limit(class - is_last)).text);
        table_real(table, 100 * (double)counts[class] / total);
        table_real(table, 100 * (double)counts[class] / total);
        title = "";
    }
}

static void print_site(const struct recording *recording, const struct sites *sites, const struct site *site)
{
    CLEANUP(free) char *place = describe_site(recording, site->stack);
    const char *about = sites->is_estimated ? "~" : "";
    style_print(stdout, STYLE_HEADING, "%s\n", place);
    printf("  %s%s%s%s allocation%s (%s), %s%s in all, %s temporary\n", about, format_count(site->allocs.value).text,
           sites->is_estimated ? " " : "", sites->is_estimated ? format_margin(site->allocs, METRIC_ALLOCS).text : "",
           site->allocs.value == 1 ? "" : "s", format_percent(percent_of(site->allocs.value, sites->allocs)).text,
           about, format_size(site->allocated.value).text,
           format_percent(percent_of(site->temporary.value, site->allocs.value)).text);
    if (site->is_shared)
        printf("  Its sizes, lifetimes and reallocs are unknown, since work with other labels allocates here too.\n");
    int64_t regrowths = site->counts[SITE_REGROWTHS], longest = site->counts[SITE_LONGEST_CHAIN];
    if (regrowths)
        printf("  %s%s reallocs grew a block, copying up to %s; the longest chain was %s%s\n", about,
               format_count(regrowths).text, format_size(site->counts[SITE_REGROWN_BYTES]).text,
               format_count(longest).text, longest >= SITE_LONGEST_CHAIN_CAP || sites->is_estimated ? " or more" : "");

    CLEANUP(table_deinit) struct table table = {.indent = 2, .headerless = true};
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .style = STYLE_DIM, .keep_whole = true});
    table_column(&table, (struct column){NULL, "", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){NULL, "", CELL_PERCENT});
    table_column(&table, (struct column){NULL, "", CELL_BAR});
    for (size_t i = 0; i < COUNT_OF(histograms); i++)
        add_histogram(&table, &histograms[i], site);
    table_print_aligned(&table, stdout);
}

static void print_text(const struct recording *recording, const struct sites *sites, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        printf("%s", i ? "\n" : "");
        print_site(recording, sites, &sites->items.items[i]);
    }
    if (standing_is_flawed(&sites->standing))
        style_print(stdout, STYLE_WARNING, "%sAllocations  %s%s\n", count ? "\n" : "",
                    standing_figure(&sites->standing, (struct estimate){sites->allocs}).text,
                    standing_mark(&sites->standing).text);
    else if (!sites->items.count)
        printf(sites->is_estimated ? "No allocation was sampled.\n" : "No allocations.\n");
    else if (count < sites->items.count)
        style_print(stdout, STYLE_DIM, "… and %s more; -n 0 shows all\n",
                    format_count((int64_t)(sites->items.count - count)).text);
}

/* ---- For scripts ---- */

static const char *const realloc_keys[] = {"regrowths", "regrown_bytes", "chains", "longest_chain"};

static int64_t realloc_figure(const struct site *site, size_t index)
{
    return site->is_shared ? UNKNOWN : site->counts[SITE_REGROWTHS + index];
}

static void write_site(struct json *json, const struct recording *recording, const struct site *site, bool is_estimated)
{
    json_begin_object(json, NULL);
    frame_write_json(json, recording, site->stack);
    json_int(json, "allocs", site->allocs.value);
    if (is_estimated) {
        struct interval interval = estimate_interval(site->allocs, METRIC_ALLOCS);
        json_int(json, "allocs_low", interval.low);
        json_int(json, "allocs_high", interval.high);
    }
    json_int(json, "allocated", site->allocated.value);
    json_int(json, "temporary", site->temporary.value);
    for (size_t i = 0; i < COUNT_OF(realloc_keys); i++)
        json_known(json, realloc_keys[i], realloc_figure(site, i));
    for (const struct histogram *histogram = histograms; histogram < histograms + COUNT_OF(histograms); histogram++) {
        json_begin_array(json, histogram->key);
        for (unsigned class = 0; class < histogram->class_count; class ++) {
            if (site->counts[histogram->first_slot + class] <= 0)
                continue;
            json_begin_object(json, NULL);
            json_known(json, histogram->limit_key, histogram->limit(class));
            json_int(json, "blocks", site->counts[histogram->first_slot + class]);
            json_end_object(json);
        }
        json_end_array(json);
    }
    json_end_object(json);
}

static void print_json(const struct recording *recording, const struct sites *sites, size_t count)
{
    struct json json;
    output_json_begin(&json, stdout);
    json_bool(&json, "estimated", sites->is_estimated);
    standing_write_json(&json, "standing", &sites->standing, NULL);
    json_begin_array(&json, "sites");
    for (size_t i = 0; i < count; i++)
        write_site(&json, recording, &sites->items.items[i], sites->is_estimated);
    json_end_array(&json);
    json_end_object(&json);
}

static void print_csv(const struct recording *recording, const struct sites *sites, size_t count)
{
    CLEANUP(table_deinit) struct table table = {0};
    frame_add_columns(&table);
    for (const char *const *key =
             CHOICES("estimated", "allocs", "allocated", "temporary", "median_size_at_most", "median_lifetime_under");
         *key; key++)
        table_column(&table, (struct column){*key});
    for (size_t i = 0; i < COUNT_OF(realloc_keys); i++)
        table_column(&table, (struct column){realloc_keys[i]});
    for (size_t row = 0; row < count; row++) {
        const struct site *site = &sites->items.items[row];
        frame_add_cells(&table, recording, site->stack);
        table_bool(&table, sites->is_estimated);
        table_int(&table, site->allocs.value);
        table_int(&table, site->allocated.value);
        table_int(&table, site->temporary.value);
        for (size_t i = 0; i < COUNT_OF(histograms); i++) {
            int median = site_median_class(site->counts + histograms[i].first_slot, histograms[i].class_count);
            table_figure(&table, median < 0 ? UNKNOWN : histograms[i].limit((unsigned)median));
        }
        for (size_t i = 0; i < COUNT_OF(realloc_keys); i++)
            table_figure(&table, realloc_figure(site, i));
    }
    figures_mark_table(&table, &sites->standing);
    table_print(&table, OUTPUT_CSV, stdout);
}

/* ---- The command ---- */

static int compare_allocated(const void *a, const void *b)
{
    return COMPARE(((const struct site *)b)->allocated.value, ((const struct site *)a)->allocated.value);
}

static int compare_regrowths(const void *a, const void *b)
{
    return COMPARE(((const struct site *)b)->counts[SITE_REGROWTHS], ((const struct site *)a)->counts[SITE_REGROWTHS]);
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(reading_deinit) struct reading reading;
    TRY(reading_open(&reading, invocation, invocation_operand(invocation, 0)));
    CLEANUP(sites_destroy) struct sites *sites = NULL;
    TRY(sites_read(reading.recording, &reading.selection, &sites));
    TRY(reading_warn(&reading, METRIC_ALLOCS));
    TRY(reading_explain_filters(&reading));
    if (option_is(invocation, "sort", "allocated"))
        VEC_SORT(&sites->items, compare_allocated);
    else if (option_is(invocation, "sort", "reallocs"))
        VEC_SORT(&sites->items, compare_regrowths);

    size_t limit = (size_t)option_number(invocation, "limit", format == OUTPUT_TEXT ? DEFAULT_SITES : 0);
    size_t count = limit ? MIN(limit, sites->items.count) : sites->items.count;
    if (format == OUTPUT_JSON)
        print_json(reading.recording, sites, count);
    else if (format == OUTPUT_CSV)
        print_csv(reading.recording, sites, count);
    else
        print_text(reading.recording, sites, count);
    return NULL;
}

static const struct option_spec specs[] = {
    {"sort", 0, OPTION_CHOICE, "ORDER", "Order the sites (default allocs)",
     .choices = CHOICES("allocs", "allocated", "reallocs")},
    {"limit", 'n', OPTION_COUNT, "N", "Show at most N sites, or all with 0 (default 5; all as JSON or CSV)"},
    {"process", 0, OPTION_TEXT, "PID|GLOB", "Only these processes"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_sites = {
    .name = "sites",
    .section = SECTION_READ,
    .rank = 55,
    .summary = "Show block sizes, lifetimes and realloc chains by source line",
    .operands = "[FILE]",
    .description = "A site is the innermost line of your own code that allocates, through whatever library or wrapper. "
                   "Lifetimes are those of freed blocks, measured on a random sample once a thread has made many.",
    .examples = {{"sonde sites", "The lines that allocate most often"},
                 {"sonde sites --sort reallocs", "Buffers that grow a little at a time"},
                 {"sonde sites --focus parse", "Only what is allocated while parsing"}},
    .groups = {&options, &label_options, &stack_options, &output_options},
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
