#include "analysis/locks/locks.h"

#include <inttypes.h>

#include "analysis/memory/memory_scope.h"
#include "analysis/shape.h"
#include "base/hash.h"
#include "base/map.h"
#include "store/read_locks.h"

struct gathering {
    const struct recording *recording;
    const struct filter *filter; /* the caller's selection */
    const struct filter *sites;  /* It drops no stack, and cuts each at its site. */
    struct locks *locks;
    struct map lock_of_id;    /* to an index in the items */
    struct map party_of_path; /* to an index in a lock's waiters or holders */
    struct map seen;          /* the threads that a lock or a party has counted */
    stuck_wait_vec cycles;    /* the members of all deadlocks */
};

static uint32_t site_of(const struct gathering *self, uint32_t stack)
{
    return filter_stack(self->sites, stack) ?: stack;
}

static uint32_t known_thread(const struct gathering *self, uint32_t thread)
{
    return thread < self->recording->thread_count ? thread : 0;
}

static struct lock *find_lock(const struct gathering *self, uint32_t id)
{
    const uint64_t *index = map_find(&self->lock_of_id, id);
    return index ? self->locks->items.items[*index] : NULL;
}

static char *name_of(const struct recording *recording, const struct lock *lock)
{
    if (lock->global)
        return xstrdup(lock->global);
    if (!lock->allocation)
        return lock->address ? xformat("the lock at 0x%" PRIx64, lock->address) : xstrdup("[other locks]");
    CLEANUP(free) char *site = describe_site(recording, lock->allocation_site);
    return xformat("a lock allocated in %s", site);
}

static void take_lock(const struct stored_lock *row, void *context)
{
    struct gathering *self = context;
    if (!row->process || row->process >= self->recording->process_count || !self->filter->processes[row->process])
        return;
    struct lock *lock = xmalloc(sizeof *lock);
    *lock =
        (struct lock){row->process, xstrdup(row->kind), row->name ? xstrdup(row->name) : NULL, .address = row->address};
    if (row->stack) {
        uint32_t stack = recording_stack(self->recording, row->stack);
        lock->allocation = stack_shaped(self->recording, stack);
        lock->allocation_site = site_of(self, stack);
    }
    lock->name = name_of(self->recording, lock);
    map_put(&self->lock_of_id, row->id, self->locks->items.count);
    VEC_PUSH(&self->locks->items, lock);
}

static bool is_first_sight(struct gathering *self, uint64_t group, uint32_t thread)
{
    bool is_new;
    map_slot(&self->seen, hash_combine(group, thread), &is_new);
    return is_new && thread;
}

/* A running holder is sampled all over its function, so the site's own line is left out. */
static uint64_t hash_path(const struct recording *recording, uint64_t hash, uint32_t site)
{
    hash = hash_combine(hash, stack_frame(recording, site)->function);
    for (uint32_t stack = recording->stacks[site].parent; stack; stack = recording->stacks[stack].parent)
        hash = hash_combine(hash, stack_frame(recording, stack)->source_line);
    return hash;
}

static void take_time(const struct stored_lock_time *row, void *context)
{
    struct gathering *self = context;
    struct lock *lock = find_lock(self, row->lock);
    uint32_t thread = known_thread(self, row->thread), stack = recording_stack(self->recording, row->stack);
    if (!lock || (!row->is_holder && !(self->filter->threads[thread] && filter_stack(self->filter, stack))))
        return;
    uint64_t role = hash_u64(map_pair(row->lock, row->is_holder));
    uint64_t path = hash_path(self->recording, role, site_of(self, stack));
    lock_party_vec *parties = row->is_holder ? &lock->holders : &lock->waiters;
    bool is_new;
    uint64_t *index = map_slot(&self->party_of_path, path, &is_new);
    if (is_new || *index >= parties->count) {
        *index = parties->count;
        VEC_PUSH(parties, (struct lock_party){0});
    }
    struct lock_party *party = &parties->items[*index];
    party->time = wrapping_add(party->time, row->time);
    party->thread_count += is_first_sight(self, path, thread);
    if (row->time > party->heaviest) {
        party->heaviest = row->time;
        party->stack = stack_shaped(self->recording, stack);
        party->site = site_of(self, stack);
        party->thread = thread;
    }
    if (row->is_holder) {
        lock->held = wrapping_add(lock->held, row->time);
        return;
    }
    lock->waited = wrapping_add(lock->waited, row->time);
    lock->thread_count += is_first_sight(self, role, thread);
}

static void take_stuck(const struct stored_stuck_thread *row, void *context)
{
    struct gathering *self = context;
    uint32_t stack = recording_stack(self->recording, row->stack);
    struct stuck_wait wait = {known_thread(self, row->thread),
                              known_thread(self, row->holder),
                              find_lock(self, row->lock),
                              row->address,
                              stack_shaped(self->recording, stack),
                              site_of(self, stack),
                              row->started,
                              row->seen};
    if (wait.thread && wait.lock && row->deadlock)
        VEC_PUSH(&self->cycles, wait);
    else if (wait.thread && wait.lock && self->filter->threads[wait.thread])
        VEC_PUSH(&self->locks->stuck, wait);
}

/* A deadlock is kept whole if any of its threads is selected, and if it had closed by the end of the range. */
static void join_cycles(struct gathering *self)
{
    CLEANUP(map_deinit) struct map unjoined = {0};
    for (size_t i = 0; i < self->cycles.count; i++)
        map_put(&unjoined, self->cycles.items[i].thread, i);
    VEC_FOREACH (first, &self->cycles) {
        stuck_wait_vec cycle = {0};
        bool is_selected = false;
        uint64_t index;
        for (uint32_t thread = first->thread; map_get(&unjoined, thread, &index); thread = VEC_LAST(&cycle).holder) {
            map_remove(&unjoined, thread);
            VEC_PUSH(&cycle, self->cycles.items[index]);
            is_selected |= self->filter->threads[thread];
        }
        if (is_selected && VEC_LAST(&cycle).holder == first->thread)
            VEC_PUSH(&self->locks->deadlocks, cycle);
        else
            vec_deinit(&cycle);
    }
}

static int heaviest_party_first(const void *a, const void *b)
{
    const struct lock_party *left = a, *right = b;
    return COMPARE(right->time, left->time) ?: COMPARE(left->stack, right->stack);
}

static int longest_wait_first(const void *a, const void *b)
{
    const struct lock *left = *(struct lock *const *)a, *right = *(struct lock *const *)b;
    return COMPARE(right->waited, left->waited) ?: COMPARE(left->address, right->address);
}

static struct error *gather(struct gathering *self)
{
    const struct recording *recording = self->recording;
    const struct checkpoint *first = &recording->checkpoints[self->filter->first];
    const struct checkpoint *last = &recording->checkpoints[self->filter->last];
    TRY(read_locks(recording->reader, take_lock, self));
    TRY(read_lock_times(recording->reader, first->id, last->id, take_time, self));
    TRY(read_stuck_threads(recording->reader, first->time, last->time, take_stuck, self));
    join_cycles(self);
    VEC_SORT(&self->locks->items, longest_wait_first);
    VEC_FOREACH (lock, &self->locks->items) {
        VEC_SORT(&(*lock)->waiters, heaviest_party_first);
        VEC_SORT(&(*lock)->holders, heaviest_party_first);
        self->locks->count += (*lock)->waited > 0;
        self->locks->waited = wrapping_add(self->locks->waited, (*lock)->waited);
    }
    return NULL;
}

static void gathering_deinit(struct gathering *self)
{
    map_deinit(&self->lock_of_id);
    map_deinit(&self->party_of_path);
    map_deinit(&self->seen);
    vec_deinit(&self->cycles);
}
DEFINE_DEINIT(gathering_deinit, struct gathering)

struct error *locks_read(const struct recording *recording, const struct selection *selection, struct locks **out)
{
    struct selection whole_stacks = selection ? *selection : (struct selection){0};
    whole_stacks.charge = CHARGE_LEAF;
    whole_stacks.wait_kind = NULL;
    CLEANUP(filter_destroy) struct filter *filter = NULL, *sites = NULL;
    TRY(filter_create(recording, &whole_stacks, &filter));
    CLEANUP(locks_destroy) struct locks *locks = xcalloc(1, sizeof *locks);
    locks->standing = standing_of(filter, METRIC_BLOCKING);
    if (locks->standing.kind != STANDING_UNKNOWN) {
        TRY(filter_create(recording, &(struct selection){.own_path = whole_stacks.own_path, .charge = CHARGE_SITE},
                          &sites));
        CLEANUP(gathering_deinit) struct gathering gathering = {recording, filter, sites, locks};
        TRY(gather(&gathering));
    }
    *out = TAKE(locks);
    return NULL;
}

void locks_destroy(struct locks *locks)
{
    if (!locks)
        return;
    VEC_FOREACH (lock, &locks->items) {
        free((*lock)->kind);
        free((*lock)->global);
        free((*lock)->name);
        vec_deinit(&(*lock)->waiters);
        vec_deinit(&(*lock)->holders);
        free(*lock);
    }
    VEC_FOREACH (cycle, &locks->deadlocks)
        vec_deinit(cycle);
    vec_deinit(&locks->items);
    vec_deinit(&locks->deadlocks);
    vec_deinit(&locks->stuck);
    free(locks);
}
