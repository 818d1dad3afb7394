#include "analysis/memory/findings.h"

#include <signal.h>

#include "analysis/locks/lock_findings.h"
#include "analysis/memory/growth.h"
#include "analysis/memory/leaks.h"
#include "analysis/memory/ledger.h"
#include "analysis/memory/memory_scope.h"
#include "analysis/memory/retained.h"
#include "analysis/memory/sites.h"
#include "analysis/profile.h"
#include "analysis/time/time_findings.h"
#include "base/text.h"
#include "base/units.h"

/* These are the thresholds that a finding must reach. docs/reference/memory.md gives the main ones. */
enum {
    LEAST_LIVE_WHEN_KILLED = 1 << 20,
    LEAST_GROWTH = 256 * 1024,
    LEAST_REGROWTHS = 1000,
    LEAST_CHAIN = 64, /* doubling never needs this many */
    LEAST_REGROWN_BYTES = 1 << 20,
    LEAST_CHURN = 100000,
    CHURN_SHARE_DIVISOR = 10,
    MOST_CHECKPOINTS = 86400,
};

static void add(struct findings *findings, struct finding finding, const char *advice)
{
    finding.advice = xstrdup(advice);
    VEC_PUSH(&findings->items, finding);
}

static const char *about(struct estimate estimate)
{
    return estimate.variance > 0 ? "about " : "";
}

/* ---- A killed program ---- */

static bool was_oom_kill(const struct recording *recording, uint32_t process)
{
    for (uint32_t id = 1; id < recording->notice_count; id++)
        if (recording->notices[id].process == process && text_equal(recording->notices[id].kind, "oom-kill"))
            return recording->processes[process].status == SIGKILL;
    return false;
}

/* Of the processes that died of a signal which a lack of memory can cause, this gives the one with the highest peak, or
 * 0. */
static uint32_t find_killed_process(const struct memory_scope *scope)
{
    const struct process *processes = scope->recording->processes;
    uint32_t largest = 0;
    for (uint32_t id = 1; id < scope->recording->process_count; id++) {
        const struct process *process = &processes[id];
        if (scope->filter->processes[id] && process->sources & 1U << SOURCE_HEAP && process->ending &&
            text_equal(process->ending, "signal") && process->status != SIGPIPE && process->status != SIGINT &&
            (!largest || process->peak > processes[largest].peak))
            largest = id;
    }
    return largest;
}

/* Gives a stack that ends at the source line with the most weight. */
static uint32_t heaviest_line(const struct profile *profile, int64_t *weight)
{
    CLEANUP(free) int64_t *by_line = xcalloc(profile->recording->source_line_count, sizeof *by_line);
    uint32_t heaviest = STACK_NONE;
    for (size_t i = 0; i < profile->entry_count; i++) {
        int64_t *sum = &by_line[stack_frame(profile->recording, profile->entries[i].stack)->source_line];
        *sum = wrapping_add(*sum, profile->entries[i].weight.value);
    }
    *weight = 0;
    for (size_t i = 0; i < profile->entry_count; i++) {
        int64_t sum = by_line[stack_frame(profile->recording, profile->entries[i].stack)->source_line];
        if (sum > *weight) {
            *weight = sum;
            heaviest = profile->entries[i].stack;
        }
    }
    return heaviest;
}

static struct error *find_killed(const struct memory_scope *scope, struct findings *findings)
{
    const struct recording *recording = scope->recording;
    struct selection selection = scope->selection;
    selection.process_id = find_killed_process(scope);
    selection.charge = CHARGE_SITE;
    if (!selection.process_id || selection.has_until)
        return NULL;
    CLEANUP(profile_destroy) struct profile *live = NULL;
    TRY(profile_read(recording, &selection, METRIC_LIVE, &live));
    if (live->total.value < LEAST_LIVE_WHEN_KILLED)
        return NULL;

    int64_t weight;
    uint32_t stack = heaviest_line(live, &weight);
    CLEANUP(free) char *site = describe_site(recording, stack);
    bool was_oom = was_oom_kill(recording, selection.process_id);
    char *message = xformat("%s had %s%s of heap live when it was killed%s, %s of it from %s.",
                            recording->processes[selection.process_id].name, about(live->total),
                            format_size(live->total.value).text, was_oom ? " for want of memory" : "",
                            format_percent(profile_share(live, weight)).text, site);
    add(findings, (struct finding){.kind = "killed", .message = message, .command = "top -m live", .stack = stack},
        was_oom ? "Hold less at once, or raise the cgroup's limit." : "If memory ran out, start there.");
    return NULL;
}

/* ---- Leaks and growth ---- */

/* Tells whether memory that looks held may have been freed where Sonde could not see. No finding may rest on that. */
static bool may_be_freed(const struct memory_scope *scope)
{
    return standing_of(scope->filter, METRIC_LIVE).may_be_high;
}

/* A scan's blocks are not divided by phase, so a selection of phases gets no such finding. */
static struct error *find_leak(const struct memory_scope *scope, struct findings *findings)
{
    if (scope->selection.phase || standing_of(scope->filter, METRIC_LEAKED).kind == STANDING_UNKNOWN ||
        may_be_freed(scope))
        return NULL;
    CLEANUP(leaks_destroy) struct leaks *leaks = NULL;
    TRY(leaks_read(scope->recording, &scope->selection, NULL, &leaks));
    struct leak_amount lost = leaks_lost(leaks);
    if (lost.blocks <= 0)
        return NULL;
    /* A cycle has no direct leak, so the largest may be of either kind. */
    const struct leak *largest = leaks->items.items;
    size_t count = 0;
    for (; count < leaks->items.count && leaks->items.items[count].kind <= LEAK_INDIRECT; count++)
        if (leaks->items.items[count].amount.bytes > wrapping_add(largest->amount.bytes, largest->holds.bytes))
            largest = &leaks->items.items[count];
    CLEANUP(free) char *site = describe_site(scope->recording, largest->site);
    char *message =
        xformat("%s in %s block%s leaked%s, %s %s.", format_size(lost.bytes).text, format_count(lost.blocks).text,
                lost.blocks == 1 ? "" : "s", standing_is_flawed(&leaks->standing) ? " in what was scanned" : "",
                count == 1 ? "allocated by" : "the largest part through", site);
    add(findings, (struct finding){.kind = "leak", .message = message, .command = "leaks", .stack = largest->site},
        "Free them before the last pointer to them goes.");
    return NULL;
}

static bool is_said_to_leak(const struct recording *recording, const struct findings *findings, uint32_t site)
{
    VEC_FOREACH (finding, &findings->items)
        if (text_equal(finding->kind, "leak") &&
            stack_frame(recording, finding->stack)->source_line == stack_frame(recording, site)->source_line &&
            stack_function(recording, finding->stack) == stack_function(recording, site))
            return true;
    return false;
}

static struct error *find_growth(const struct memory_scope *scope, struct findings *findings)
{
    if (may_be_freed(scope))
        return NULL;
    CLEANUP(growth_destroy) struct growth *growth = NULL;
    /* Reading a history takes time in proportion to its length, and whatever still grows shows in its latest part. */
    struct selection latest = scope->selection;
    if (scope->filter->last - scope->filter->first > MOST_CHECKPOINTS)
        latest.since = scope->recording->checkpoints[scope->filter->last - MOST_CHECKPOINTS].time;
    TRY(growth_read(scope->recording, &latest, &growth));
    const struct growth_site *top = growth->sites.items;
    if (!growth->sites.count || top->verdict != GROWTH_STEADY || top->gain.value < LEAST_GROWTH ||
        is_said_to_leak(scope->recording, findings, top->site))
        return NULL;
    CLEANUP(free) char *site = describe_site(scope->recording, top->site);
    CLEANUP(free) char *owners = NULL;
    bool is_heap = top->metric == METRIC_LIVE;
    struct selection of_process = {.process_id = top->process};
    if (is_heap && process_has(&scope->recording->processes[top->process], METRIC_RETAINED))
        TRY(retained_describe_owners(scope->recording, &of_process, top->site, &owners));
    char *message = xformat("Memory from %s grew steadily, by %s%s/s to %s, and did not level off%s%s.", site,
                            about(top->gain), format_size(top->rate).text, format_size(top->bytes).text,
                            owners ? "; blocks from there are kept by " : "", owners ?: "");
    CLEANUP(free)
    char *advice = xformat("In a program that runs for long this is a leak: bound it, or drop old entries%s.",
                           is_heap && !owners ? "; with --retainers, `sonde retained` shows who keeps it" : "");
    add(findings,
        (struct finding){
            .kind = "growth", .message = message, .command = owners ? "retained" : "leaks", .stack = top->site},
        advice);
    return NULL;
}

/* ---- The allocator ---- */

static struct error *find_fragmentation(const struct memory_scope *scope, struct findings *findings)
{
    CLEANUP(ledger_destroy) struct ledger *ledger = NULL;
    TRY(ledger_read(scope->recording, &scope->selection, &ledger));
    const struct ledger_point *worst = ledger_worst_fragmentation(ledger);
    if (!worst)
        return NULL;
    const char *allocator = scope->recording->processes[ledger->process].allocator;
    char *message = xformat("The allocator held back %s of freed memory at %s, %s of RSS: fragmentation, not a leak.",
                            format_size(worst->allocator_free).text, format_duration(worst->time).text,
                            format_percent(percent_of(worst->allocator_free, worst->rss)).text);
    add(findings, (struct finding){.kind = "fragmentation", .message = message, .command = "memory"},
        allocator && text_equal(allocator, "glibc")
            ? "Call malloc_trim(0) after freeing much, or keep long-lived blocks apart from short-lived ones."
            : "Have the allocator purge sooner, or keep long-lived blocks apart from short-lived ones.");
    return NULL;
}

/* ---- Sites ---- */

static bool grows_in_small_steps(const struct site *site)
{
    const int64_t *counts = site->counts;
    return counts[SITE_REGROWTHS] >= LEAST_REGROWTHS && counts[SITE_LONGEST_CHAIN] >= LEAST_CHAIN &&
           counts[SITE_REGROWN_BYTES] >= LEAST_REGROWN_BYTES;
}

static void find_realloc_chain(const struct recording *recording, const struct sites *sites, struct findings *findings)
{
    const struct site *worst = NULL;
    VEC_FOREACH (site, &sites->items)
        if (grows_in_small_steps(site) &&
            (!worst || site->counts[SITE_REGROWN_BYTES] > worst->counts[SITE_REGROWN_BYTES]))
            worst = site;
    if (!worst)
        return;
    CLEANUP(free) char *site = describe_site(recording, worst->stack);
    char *message =
        xformat("%s grows a buffer by many small reallocs: %s%s of them, copying up to %s.", site, about(worst->allocs),
                format_count(worst->counts[SITE_REGROWTHS]).text, format_size(worst->counts[SITE_REGROWN_BYTES]).text);
    add(findings,
        (struct finding){.kind = "realloc-chain", .message = message, .command = "sites", .stack = worst->stack},
        "Reserve the size once, or double the capacity each time.");
}

static void find_churn(const struct recording *recording, const struct sites *sites, struct findings *findings)
{
    VEC_FOREACH (site, &sites->items) {
        int64_t count = site->temporary.value;
        if (count < LEAST_CHURN || count < sites->allocs / CHURN_SHARE_DIVISOR || count < site->allocs.value / 10 * 9 ||
            site->counts[SITE_REGROWTHS] > count / 2)
            continue;
        CLEANUP(free) char *place = describe_site(recording, site->stack);
        char *message = xformat("%s allocates a block and frees it at once, %s%s times: %s of all allocations.", place,
                                about(site->allocs), format_count(count).text,
                                format_percent(percent_of(count, sites->allocs)).text);
        add(findings, (struct finding){.kind = "churn", .message = message, .command = "sites", .stack = site->stack},
            "Move the block out of the loop and reuse it, or put it on the stack.");
        return;
    }
}

/* Sites are known for whole processes only, so a narrower selection has no such findings. */
static struct error *find_in_sites(const struct memory_scope *scope, struct findings *findings)
{
    const struct selection *selection = &scope->selection;
    if (!memory_scope_has(scope, SOURCE_HEAP) || !scope->filter->is_whole_time || selection->thread ||
        selection->thread_id || selection->phase || selection->label_count)
        return NULL;
    CLEANUP(sites_destroy) struct sites *sites = NULL;
    TRY(sites_read(scope->recording, selection, &sites));
    find_realloc_chain(scope->recording, sites, findings);
    find_churn(scope->recording, sites, findings);
    return NULL;
}

struct error *findings_read(const struct recording *recording, const struct selection *selection, struct findings **out)
{
    CLEANUP(memory_scope_deinit) struct memory_scope scope = {0};
    TRY(memory_scope_init(&scope, recording, selection));
    CLEANUP(findings_destroy) struct findings *findings = xcalloc(1, sizeof *findings);
    findings->heap = standing_of(scope.filter, METRIC_ALLOCS);
    TRY(locks_read(recording, selection, &findings->locks));
    deadlock_findings_add(recording, findings);
    TRY(find_killed(&scope, findings));
    TRY(find_leak(&scope, findings));
    TRY(find_growth(&scope, findings));
    TRY(find_fragmentation(&scope, findings));
    TRY(find_in_sites(&scope, findings));
    TRY(time_findings_add(recording, selection, findings));
    lock_findings_add(recording, findings);
    TRY(async_finding_add(recording, selection, findings));
    *out = TAKE(findings);
    return NULL;
}

void findings_destroy(struct findings *findings)
{
    if (!findings)
        return;
    VEC_FOREACH (finding, &findings->items) {
        free(finding->message);
        free(finding->advice);
    }
    vec_deinit(&findings->items);
    locks_destroy(findings->locks);
    free(findings);
}
