#include "record/trace/slow_calls.h"

enum {
    SHARED_ROOM = 5000, /* The functions divide this many calls between them. */
    LEAST_OF_FUNCTION = 3,
};

void slow_calls_deinit(struct slow_calls *calls)
{
    vec_deinit(&calls->kept);
    map_deinit(&calls->floors);
    map_deinit(&calls->unsaved_floors);
}

int64_t slow_calls_floor(const struct slow_calls *calls, uint32_t function)
{
    uint64_t floor = 0;
    map_get(&calls->floors, function, &floor);
    return (int64_t)floor;
}

static int slowest_first(const void *a, const void *b)
{
    const struct kept_call *first = a, *second = b;
    return COMPARE(second->call.duration, first->call.duration) ?: COMPARE(first->call.start, second->call.start);
}

static void let_go(struct slow_calls *calls, struct store_writer *store, const struct kept_call *kept)
{
    if (kept->row)
        store_drop_slow_call(store, kept->row);
    if (kept->call.duration <= slow_calls_floor(calls, kept->function))
        return;
    map_put(&calls->floors, kept->function, (uint64_t)kept->call.duration);
    map_put(&calls->unsaved_floors, kept->function, (uint64_t)kept->call.duration);
}

static void trim(struct slow_calls *calls, struct store_writer *store)
{
    size_t share = MIN(MAX(SHARED_ROOM / MAX(calls->floors.count, 1), LEAST_OF_FUNCTION), SLOW_CALLS_KEPT), count = 0;
    CLEANUP(map_deinit) struct map counts = {0};
    VEC_SORT(&calls->kept, slowest_first);
    VEC_FOREACH (kept, &calls->kept) {
        if (++*map_slot(&counts, kept->function, NULL) <= share || count < SLOW_CALLS_KEPT)
            calls->kept.items[count++] = *kept;
        else
            let_go(calls, store, kept);
    }
    calls->kept.count = calls->sorted_count = count;
}

void slow_calls_add(struct slow_calls *calls, struct store_writer *store, uint32_t function,
                    const struct slow_call *call)
{
    map_slot(&calls->floors, function, NULL);
    VEC_PUSH(&calls->kept, (struct kept_call){*call, function});
    calls->has_changed = true;
    if (calls->kept.count > 2 * calls->sorted_count + SLOW_CALLS_KEPT)
        trim(calls, store);
}

void slow_calls_save(struct slow_calls *calls, struct store_writer *store)
{
    if (!calls->has_changed)
        return;
    trim(calls, store);
    VEC_FOREACH (kept, &calls->kept)
        if (!kept->row)
            kept->row = store_add_slow_call(store, &kept->call);
    struct map_entry floor;
    for (size_t at = 0; map_next(&calls->unsaved_floors, &at, &floor);)
        store_raise_slow_floor(store, (uint32_t)floor.key, (int64_t)floor.value);
    map_clear(&calls->unsaved_floors);
    calls->has_changed = false;
}
