/* Locks and deadlocks as text for people. */
#include "analysis/locks/lock_findings.h"
#include "analysis/standing_text.h"
#include "base/text.h"
#include "text/layout.h"
#include "text/locks/locks_view.h"
#include "text/memory/memory_frames.h"

enum {
    MOST_PARTIES = 3,
    MOST_STUCK = 3,
    LEAST_PERCENT = 2,
};

static void print_line(enum style style, size_t indent, const char *text)
{
    struct layout layout;
    layout_init(&layout, stdout);
    layout_print_wrapped(&layout, style, indent, text);
    layout_end_line(&layout);
}

static void print_stuck_wait(const struct recording *recording, const struct stuck_wait *wait, size_t depth)
{
    CLEANUP(free) char *text = stuck_wait_describe(recording, wait);
    print_line(STYLE_PLAIN, 2, text);
    frames_print(recording, wait->stack, wait->site, depth);
}

static void print_deadlock(const struct recording *recording, const stuck_wait_vec *cycle, size_t depth)
{
    int64_t since = 0;
    VEC_FOREACH (wait, cycle)
        since = MAX(since, wait->since);
    style_print(stdout, STYLE_BAD, "Deadlock of %zu thread%s, seen from %s on\n", cycle->count,
                cycle->count == 1 ? "" : "s", format_duration(since).text);
    VEC_FOREACH (wait, cycle)
        print_stuck_wait(recording, wait, depth);
    putchar('\n');
}

static void print_parties(const struct recording *recording, const lock_party_vec *parties, int64_t total,
                          const char *role, size_t depth)
{
    size_t shown = 0;
    VEC_FOREACH (party, parties) {
        double share = percent_of(party->time, total);
        if (depth && shown && (shown == MOST_PARTIES || share < LEAST_PERCENT))
            break;
        shown++;
        CLEANUP(free) char *threads = lock_party_threads(recording, party);
        const struct function *leaf = stack_function(recording, party->stack);
        CLEANUP(free)
        char *text = xformat("%s  %s (%s)%s%s%s%s", role, format_duration(party->time).text, format_percent(share).text,
                             *threads ? ", " : "", threads, leaf->kind == FUNCTION_MARKER ? ": " : "",
                             leaf->kind == FUNCTION_MARKER ? leaf->name : "");
        print_line(STYLE_PLAIN, 2, text);
        if (leaf->kind != FUNCTION_MARKER)
            frames_print(recording, party->stack, party->site, depth);
    }
    if (shown < parties->count)
        style_print(stdout, STYLE_DIM, "  … and %zu more; --depth 0 shows all\n", parties->count - shown);
}

static void print_lock(const struct recording *recording, const struct locks *locks, const struct lock *lock,
                       size_t depth)
{
    struct layout layout;
    layout_init(&layout, stdout);
    layout_print(&layout, STYLE_HEADING, "%s", lock->name);
    CLEANUP(buffer_deinit) struct buffer facts = {0};
    if (!text_equal(lock->kind, "other"))
        buffer_printf(&facts, " (%s)", lock->kind);
    if (recording->process_count > 2)
        buffer_printf(&facts, " in %s (pid %d)", recording->processes[lock->process].name,
                      (int)recording->processes[lock->process].pid);
    buffer_printf(&facts, "  %u thread%s waited ~%s, %s of all", lock->thread_count, lock->thread_count == 1 ? "" : "s",
                  format_duration(lock->waited).text, format_percent(percent_of(lock->waited, locks->waited)).text);
    layout_print_wrapped(&layout, STYLE_PLAIN, 2, facts.data);
    layout_end_line(&layout);
    print_parties(recording, &lock->holders, lock->held, "Holder", depth);
    print_parties(recording, &lock->waiters, lock->waited, "Waiter", depth);
}

void locks_print_text(const struct recording *recording, const struct locks *locks, struct lock_limits limits)
{
    VEC_FOREACH (cycle, &locks->deadlocks)
        print_deadlock(recording, cycle, limits.depth);
    for (size_t i = 0; i < MIN(locks->stuck.count, MOST_STUCK); i++) {
        const struct stuck_wait *wait = &locks->stuck.items[i];
        style_print(stdout, STYLE_WARNING, "Still waiting after %s, when last seen\n",
                    format_duration(wait->until - wait->since).text);
        print_stuck_wait(recording, wait, limits.depth);
        putchar('\n');
    }
    for (size_t i = 0; i < limits.count; i++) {
        printf("%s", i ? "\n" : "");
        print_lock(recording, locks, locks->items.items[i], limits.depth);
    }
    if (!locks->count)
        printf("No thread was seen waiting for a lock%s.\n", standing_mark(&locks->standing).text);
    else if (limits.count < locks->count)
        style_print(stdout, STYLE_DIM, "\n… and %s more; -n 0 shows all\n",
                    format_count((int64_t)(locks->count - limits.count)).text);
}
