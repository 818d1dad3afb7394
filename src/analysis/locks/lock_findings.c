#include "analysis/locks/lock_findings.h"

#include <inttypes.h>

#include "analysis/memory/memory_scope.h"
#include "analysis/names/abbreviate.h"
#include "analysis/names/own.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    MOST_DEADLOCKS = 3,
    MOST_IN_MESSAGE = 6, /* of the threads of one deadlock */
    MOST_CALLERS = 2,
    NAME_WIDTH = 48,
    CONTENTION_DIVISOR = 10, /* A lock stands out if the waits for it come to this fraction of the recording. */
};
#define LEAST_CONTENTION (100 * NS_PER_MS)

static void put_name(struct buffer *text, const struct recording *recording, uint32_t stack)
{
    CLEANUP(free) char *name = abbreviate_name(stack_function(recording, stack)->name, NAME_WIDTH);
    buffer_puts(text, name);
}

static void put_place(struct buffer *text, const struct recording *recording, uint32_t stack)
{
    put_name(text, recording, stack);
    CLEANUP(free) char *site = describe_site(recording, stack);
    if (stack_function(recording, stack)->kind != FUNCTION_MARKER)
        buffer_puts(text, site + strlen(stack_function(recording, stack)->name));
}

char *lock_party_describe(const struct recording *recording, const struct lock_party *party)
{
    struct buffer text = {0};
    put_place(&text, recording, party->site);
    uint32_t stack = recording->stacks[party->site].parent;
    for (int shown = 0; stack && shown < MOST_CALLERS; shown++, stack = recording->stacks[stack].parent) {
        if (function_is_start_up(recording, stack_function(recording, stack)))
            break;
        buffer_puts(&text, " ← ");
        put_name(&text, recording, stack);
    }
    return buffer_take(&text);
}

char *lock_party_threads(const struct recording *recording, const struct lock_party *party)
{
    if (party->thread_count > 1)
        return xformat("%u threads", party->thread_count);
    return xstrdup(party->thread ? recording->threads[party->thread].name : "");
}

static void put_thread(struct buffer *text, const struct recording *recording, uint32_t thread)
{
    buffer_printf(text, "%s (tid %" PRId64 ")", recording->threads[thread].name, recording->threads[thread].tid);
}

char *stuck_wait_describe(const struct recording *recording, const struct stuck_wait *wait)
{
    struct buffer text = {0};
    put_thread(&text, recording, wait->thread);
    buffer_puts(&text, " waits in ");
    put_place(&text, recording, wait->site);
    buffer_printf(&text, " for %s", wait->lock->name);
    if (wait->lock->allocation)
        buffer_printf(&text, " at 0x%" PRIx64, wait->address);
    if (wait->holder == wait->thread) {
        buffer_puts(&text, ", which it holds itself");
    } else if (wait->holder) {
        buffer_puts(&text, ", held by ");
        put_thread(&text, recording, wait->holder);
    } else {
        buffer_puts(&text, ", whose holder is unknown");
    }
    return buffer_take(&text);
}

static void add(struct findings *findings, const char *kind, char *message, uint32_t stack, const char *advice)
{
    VEC_PUSH(&findings->items, (struct finding){kind, message, xstrdup(advice), .command = "locks", .stack = stack});
}

void deadlock_findings_add(const struct recording *recording, struct findings *findings)
{
    const struct locks *locks = findings->locks;
    for (size_t index = 0; index < MIN(locks->deadlocks.count, MOST_DEADLOCKS); index++) {
        const stuck_wait_vec *cycle = &locks->deadlocks.items[index];
        struct buffer text = {0};
        buffer_puts(&text, "Deadlock");
        for (size_t i = 0; i < MIN(cycle->count, MOST_IN_MESSAGE); i++) {
            CLEANUP(free) char *wait = stuck_wait_describe(recording, &cycle->items[i]);
            buffer_printf(&text, "%c %s", i ? ';' : ':', wait);
        }
        if (cycle->count > MOST_IN_MESSAGE)
            buffer_printf(&text, "; and so on, through %zu threads", cycle->count);
        buffer_putc(&text, '.');
        add(findings, "deadlock", buffer_take(&text), cycle->items[0].site,
            cycle->count > 1 ? "Take these locks in the same order everywhere."
                             : "Unlock it before this call, or make it recursive.");
    }
}

/* A wait that was the last thing seen of a process which then exited by itself has ended well. */
static void add_stuck(const struct recording *recording, struct findings *findings)
{
    VEC_FOREACH (wait, &findings->locks->stuck) {
        const char *ending = recording->processes[wait->lock->process].ending;
        if (ending && (text_equal(ending, "exit") || text_equal(ending, "exec")))
            continue;
        CLEANUP(free) char *what = stuck_wait_describe(recording, wait);
        add(findings, "stuck",
            xformat("%s; it had waited at least %s when it was last seen.", what,
                    format_duration(wait->until - wait->since).text),
            wait->site,
            wait->holder ? "`sonde locks` shows what the holder is doing."
                         : "This may be a deadlock, which cannot be proved without the holder.");
        return;
    }
}

static void add_contention(const struct recording *recording, struct findings *findings)
{
    const struct lock *lock = findings->locks->count ? findings->locks->items.items[0] : NULL;
    if (!lock || lock->waited < MAX(LEAST_CONTENTION, recording_last_ending(recording) / CONTENTION_DIVISOR))
        return;
    struct buffer text = {0};
    buffer_printf(&text, "%u thread%s waited %s for %s", lock->thread_count, lock->thread_count == 1 ? "" : "s",
                  format_duration(lock->waited).text, lock->name);
    const struct lock_party *holder = lock->holders.count && lock->holders.items[0].thread ? lock->holders.items : NULL;
    if (holder) {
        buffer_printf(&text, ", %s of it while it was held in ",
                      format_percent(percent_of(holder->time, lock->held)).text);
        put_place(&text, recording, holder->site);
    }
    buffer_putc(&text, '.');
    add(findings, "contention", buffer_take(&text), (holder ?: lock->waiters.items)->site,
        "Do less while holding it, or divide what it guards.");
}

void lock_findings_add(const struct recording *recording, struct findings *findings)
{
    if (findings->locks->deadlocks.count)
        return;
    add_stuck(recording, findings);
    add_contention(recording, findings);
}
