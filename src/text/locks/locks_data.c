/* Locks and deadlocks for scripts. */
#include <inttypes.h>

#include "analysis/json_known.h"
#include "text/figures.h"
#include "text/locks/locks_view.h"
#include "text/memory/memory_frames.h"

enum {
    BRIEF_PARTIES = 3
};

/* An address is text, since a JSON number may not hold 64 bits. */
static void write_address(struct json *json, uint64_t address)
{
    CLEANUP(free) char *text = address ? xformat("0x%" PRIx64, address) : NULL;
    json_string(json, "address", text);
}

static void write_stuck_waits(struct json *json, const struct recording *recording, const char *key,
                              const stuck_wait_vec *waits)
{
    json_begin_array(json, key);
    VEC_FOREACH (wait, waits) {
        json_begin_object(json, NULL);
        json_known(json, "pid", recording->processes[wait->lock->process].pid);
        json_string(json, "thread", recording->threads[wait->thread].name);
        json_known(json, "tid", recording->threads[wait->thread].tid);
        json_string(json, "lock", wait->lock->name);
        write_address(json, wait->address);
        json_string(json, "holder", wait->holder ? recording->threads[wait->holder].name : NULL);
        json_known(json, "holder_tid", wait->holder ? recording->threads[wait->holder].tid : UNKNOWN);
        json_int(json, "since", wait->since);
        json_int(json, "until", wait->until);
        frame_write_json(json, recording, wait->site);
        frames_write_json(json, recording, wait->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_parties(struct json *json, const struct recording *recording, const char *key,
                          const lock_party_vec *parties, bool is_brief)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < (is_brief ? MIN(parties->count, BRIEF_PARTIES) : parties->count); i++) {
        const struct lock_party *party = &parties->items[i];
        json_begin_object(json, NULL);
        json_int(json, "time", party->time);
        json_known(json, "threads", party->thread ? party->thread_count : UNKNOWN);
        json_string(json, "thread", party->thread ? recording->threads[party->thread].name : NULL);
        frame_write_json(json, recording, party->site);
        if (!is_brief)
            frames_write_json(json, recording, party->stack);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_lock(struct json *json, const struct recording *recording, const struct lock *lock, bool is_brief)
{
    json_begin_object(json, NULL);
    json_string(json, "name", lock->name);
    json_string(json, "kind", lock->kind);
    json_known(json, "pid", recording->processes[lock->process].pid);
    json_string(json, "global", lock->global);
    write_address(json, lock->address);
    if (lock->allocation) {
        json_begin_object(json, "allocated");
        frame_write_json(json, recording, lock->allocation_site);
        frames_write_json(json, recording, lock->allocation);
        json_end_object(json);
    } else {
        json_null(json, "allocated");
    }
    json_int(json, "waited", lock->waited);
    json_uint(json, "threads", lock->thread_count);
    write_parties(json, recording, "holders", &lock->holders, is_brief);
    write_parties(json, recording, "waiters", &lock->waiters, is_brief);
    json_end_object(json);
}

void locks_write_json(struct json *json, const struct recording *recording, const struct locks *locks, size_t count,
                      bool is_brief)
{
    if (locks->standing.kind == STANDING_UNKNOWN) {
        json_null(json, "deadlocks");
        json_null(json, "locks");
        return;
    }
    json_begin_array(json, "deadlocks");
    VEC_FOREACH (cycle, &locks->deadlocks) {
        json_begin_object(json, NULL);
        write_stuck_waits(json, recording, "threads", cycle);
        json_end_object(json);
    }
    json_end_array(json);
    if (!is_brief)
        write_stuck_waits(json, recording, "still_waiting", &locks->stuck);
    json_begin_array(json, "locks");
    for (size_t i = 0; i < MIN(count, locks->count); i++)
        write_lock(json, recording, locks->items.items[i], is_brief);
    json_end_array(json);
}

static void add_rows(struct table *table, const struct recording *recording, const struct lock *lock, const char *role,
                     const lock_party_vec *parties)
{
    VEC_FOREACH (party, parties) {
        CLEANUP(free) char *stack = frames_fold(recording, party->stack);
        table_text(table, lock->name);
        table_text(table, lock->kind);
        table_figure(table, recording->processes[lock->process].pid);
        table_text(table, role);
        table_int(table, party->time);
        table_figure(table, party->thread ? party->thread_count : UNKNOWN);
        frame_add_cells(table, recording, party->site);
        table_text(table, stack);
    }
}

void locks_print_csv(const struct recording *recording, const struct locks *locks, size_t count)
{
    static const char *const keys[] = {"lock", "kind", "pid", "role", "time", "threads"};
    CLEANUP(table_deinit) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(&table, (struct column){keys[i]});
    frame_add_columns(&table);
    table_column(&table, (struct column){"stack"});
    for (size_t i = 0; i < count; i++) {
        const struct lock *lock = locks->items.items[i];
        add_rows(&table, recording, lock, "holder", &lock->holders);
        add_rows(&table, recording, lock, "waiter", &lock->waiters);
    }
    figures_mark_table(&table, &locks->standing);
    table_print(&table, OUTPUT_CSV, stdout);
}
