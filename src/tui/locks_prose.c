/* The contended locks, as a part of the screen of findings. */
#include "analysis/locks/lock_findings.h"
#include "tui/ui.h"

enum {
    MOST_LOCKS = 10,
    MOST_PARTIES = 3,
    INDENT = 12,
};

static void add_parties(struct prose *prose, const struct recording *recording, const char *term,
                        const lock_party_vec *parties)
{
    for (size_t i = 0; i < MIN(parties->count, MOST_PARTIES); i++) {
        CLEANUP(free) char *where = lock_party_describe(recording, &parties->items[i]);
        CLEANUP(free) char *text = xformat("%s  %s", format_duration(parties->items[i].time).text, where);
        prose_add(prose, term, INDENT, PAINT_DIM, text);
    }
}

void prose_add_locks(struct prose *prose, const struct recording *recording, const struct locks *locks)
{
    if (!locks->count)
        return;
    prose_add(prose, NULL, 1, PAINT_BOLD, "Locks");
    for (size_t i = 0; i < MIN(locks->count, MOST_LOCKS); i++) {
        const struct lock *lock = locks->items.items[i];
        CLEANUP(free)
        char *title = xformat("%s: %u thread%s waited ~%s", lock->name, lock->thread_count,
                              lock->thread_count == 1 ? "" : "s", format_duration(lock->waited).text);
        prose_add(prose, NULL, 3, PAINT_PLAIN, title);
        add_parties(prose, recording, "     Holder", &lock->holders);
        add_parties(prose, recording, "     Waiter", &lock->waiters);
    }
    prose_add(prose, NULL, 0, PAINT_PLAIN, "");
}
