/* The page's contended locks and deadlocks. */
#include "analysis/locks/lock_findings.h"
#include "export/html/page.h"

enum {
    MOST_LOCKS = 100,
    MOST_PARTIES = 10, /* of a lock's holders, and of its waiters */
};

static void write_parties(struct page *page, const char *key, const lock_party_vec *parties)
{
    struct json *json = &page->json;
    json_begin_array(json, key);
    for (size_t i = 0; i < MIN(parties->count, MOST_PARTIES); i++) {
        const struct lock_party *party = &parties->items[i];
        CLEANUP(free) char *threads = lock_party_threads(page->recording, party);
        json_begin_object(json, NULL);
        json_int(json, "time", party->time);
        json_string(json, "threads", threads);
        json_uint(json, "stack", page_stack(page, party->stack));
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_deadlock(struct page *page, const stuck_wait_vec *cycle)
{
    struct json *json = &page->json;
    json_begin_array(json, NULL);
    VEC_FOREACH (wait, cycle) {
        CLEANUP(free) char *text = stuck_wait_describe(page->recording, wait);
        json_begin_object(json, NULL);
        json_string(json, "text", text);
        json_uint(json, "stack", page_stack(page, wait->stack));
        json_end_object(json);
    }
    json_end_array(json);
}

struct error *page_write_locks(struct page *page)
{
    CLEANUP(locks_destroy) struct locks *locks = NULL;
    TRY(locks_read(page->recording, &page->selection, &locks));
    if (!locks->count && !locks->deadlocks.count)
        return NULL;
    struct json *json = &page->json;
    json_begin_object(json, "locks");
    json_standing(json, "standing", &locks->standing);
    json_uint(json, "count", locks->count);
    json_begin_array(json, "deadlocks");
    VEC_FOREACH (cycle, &locks->deadlocks)
        write_deadlock(page, cycle);
    json_end_array(json);
    json_begin_array(json, "longest");
    for (size_t i = 0; i < MIN(locks->count, MOST_LOCKS); i++) {
        const struct lock *lock = locks->items.items[i];
        json_begin_object(json, NULL);
        json_string(json, "name", lock->name);
        json_string(json, "kind", lock->kind);
        json_uint(json, "process", lock->process);
        json_int(json, "waited", lock->waited);
        json_uint(json, "threads", lock->thread_count);
        json_uint(json, "stackCount", lock->holders.count + lock->waiters.count);
        write_parties(page, "holders", &lock->holders);
        write_parties(page, "waiters", &lock->waiters);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    return NULL;
}
