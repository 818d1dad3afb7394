#include "analysis/time/time_findings.h"

#include "analysis/memory/memory_scope.h"
#include "analysis/names/abbreviate.h"
#include "analysis/time/clock.h"
#include "analysis/time/episodes.h"
#include "analysis/wall/waits.h"
#include "base/buffer.h"
#include "base/map.h"

enum {
    MOST_OF_A_KIND = 3,
    MOST_CALLEES = 2,
    NAME_WIDTH = 48,
};

static void put_name(struct buffer *text, const struct recording *recording, uint32_t stack)
{
    CLEANUP(free) char *name = abbreviate_name(stack_function(recording, stack)->name, NAME_WIDTH);
    buffer_puts(text, name);
}

static void put_site(struct buffer *text, const struct recording *recording, uint32_t stack)
{
    CLEANUP(free) char *site = describe_site(recording, stack);
    put_name(text, recording, stack);
    buffer_puts(text, site + strlen(stack_function(recording, stack)->name));
}

static void put_callees(struct buffer *text, const struct recording *recording, const struct incident *incident)
{
    CLEANUP(vec_deinit) VEC(uint32_t) callees = {0};
    for (uint32_t stack = incident->stack; stack != incident->site; stack = recording->stacks[stack].parent)
        if (stack_function(recording, stack)->kind == FUNCTION_NAMED)
            VEC_PUSH(&callees, stack);
    for (size_t shown = 0; callees.count && shown < MOST_CALLEES; shown++) {
        buffer_puts(text, " → ");
        put_name(text, recording, VEC_POP(&callees));
    }
}

static void put_threads(struct buffer *text, const struct recording *recording, const struct incident *incident)
{
    CLEANUP(map_deinit) struct map threads = {0};
    VEC_FOREACH (episode, &incident->episodes)
        map_put(&threads, episode->thread, 1);
    buffer_puts(text, recording->threads[incident->longest.thread].name);
    if (threads.count > 1)
        buffer_printf(text, " and %zu more thread%s", threads.count - 1, threads.count == 2 ? "" : "s");
}

static void put_when(struct buffer *text, const struct recording *recording, const struct incident *incident)
{
    const struct episode *longest = &incident->longest;
    buffer_printf(text, " for %s%s at %s (%s)", incident->count > 1 ? "up to " : "",
                  format_duration((longest->until - longest->since + NS_PER_MS / 2) / NS_PER_MS * NS_PER_MS).text,
                  format_instant(longest->since).text,
                  format_time_of_day(recording_unix_time(recording, longest->since)).text);
    if (incident->count == 1) {
        buffer_puts(text, ", once");
        return;
    }
    int64_t span = VEC_LAST(&incident->episodes).since - incident->episodes.items[0].since;
    buffer_printf(text, ", %s times, %s apart%s", format_count(incident->count).text,
                  format_duration(span / (incident->count - 1)).text, incident->count > 2 ? " on average" : "");
}

/* Gives the burst of another thread that overlaps the longest episode of a stall, or NULL. */
static const struct incident *burst_during(const incident_vec *bursts, const struct episode *stall)
{
    VEC_FOREACH (burst, bursts)
        VEC_FOREACH (episode, &burst->episodes)
            if (MIN(episode->until, stall->until) - MAX(episode->since, stall->since) >=
                (stall->until - stall->since) / 3)
                return burst;
    return NULL;
}

static void add(struct findings *findings, const struct incident *incident, struct buffer *message)
{
    bool is_burst = incident->state == THREAD_RUNNING;
    const struct episode *longest = &incident->longest;
    char *advice = xformat("See that moment with `sonde top -m %s --since %s --until %s`.", is_burst ? "cpu" : "wall",
                           format_instant(longest->since).text, format_instant(longest->until + NS_PER_MS).text);
    VEC_PUSH(&findings->items, (struct finding){.kind = is_burst ? "burst" : "stall",
                                                .message = buffer_take(message),
                                                .advice = advice,
                                                .command = is_burst ? "top -m cpu" : "top -m wall",
                                                .stack = incident->site,
                                                .moment = {longest->since, longest->until, longest->thread,
                                                           incident->count, incident->stack}});
}

struct error *time_findings_add(const struct recording *recording, const struct selection *selection,
                                struct findings *findings)
{
    struct selection whole_stacks = selection ? *selection : (struct selection){0};
    whole_stacks.charge = CHARGE_LEAF;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    CLEANUP(incidents_deinit) incident_vec bursts = {0}, stalls = {0};
    TRY(filter_create(recording, &whole_stacks, &filter));
    TRY(bursts_find(filter, &bursts));
    TRY(stalls_find(filter, &stalls));

    struct buffer text = {0};
    for (const struct incident *burst = bursts.items; burst < bursts.items + MIN(bursts.count, MOST_OF_A_KIND);
         burst++) {
        put_site(&text, recording, burst->site);
        put_callees(&text, recording, burst);
        buffer_puts(&text, " keeps ");
        put_threads(&text, recording, burst);
        buffer_puts(&text, " busy");
        put_when(&text, recording, burst);
        buffer_printf(&text, "; it is %s of all CPU time.", format_percent(burst->share).text);
        add(findings, burst, &text);
    }
    for (const struct incident *stall = stalls.items; stall < stalls.items + MIN(stalls.count, MOST_OF_A_KIND);
         stall++) {
        put_site(&text, recording, stall->site);
        buffer_puts(&text, " stalls ");
        put_threads(&text, recording, stall);
        buffer_printf(&text, ", %s,", thread_state_title(stall->state));
        put_when(&text, recording, stall);
        const struct incident *burst = burst_during(&bursts, &stall->longest);
        if (burst) {
            buffer_puts(&text, "; meanwhile ");
            put_name(&text, recording, burst->site);
            buffer_puts(&text, " ran");
        }
        buffer_putc(&text, '.');
        add(findings, stall, &text);
    }
    return NULL;
}
