#include "record/locks/lock_watch.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "record/locks/lock_layout.h"
#include "record/perf/perf_snapshot.h"

enum {
    LOCKS_PER_TICK = 16
};
#define GAP_UNIT (100 * NS_PER_US)
#define QUESTION_LIFETIME (2 * NS_PER_SECOND)
#define PLACE_LIFETIME NS_PER_SECOND /* Another block may come to lie at the address. */

void holder_looks_deinit(holder_look_vec *looks)
{
    VEC_FOREACH (look, looks)
        free(look->stack.frames);
    vec_deinit(looks);
}

void lock_watch_deinit(struct lock_watch *watch)
{
    holder_looks_deinit(&watch->looks);
    vec_deinit(&watch->waiters);
    map_deinit(&watch->waiter_of_tid);
    map_deinit(&watch->outer_tids);
    map_deinit(&watch->place_of_futex);
    vec_deinit(&watch->places);
}

static uint32_t read_word(struct remote_process *process, uint64_t address)
{
    uint32_t word = 0;
    remote_read(process, address, &word, sizeof word);
    return word;
}

/* ---- Waiters ---- */

/* Returns false if the thread cannot be waiting for a lock whose holder could be found. */
static bool describe_wait(struct remote_process *process, const struct look *look, struct futex_waiter *waiter)
{
    if (look->call.number != SYS_futex || !look->stack.depth)
        return false;
    uint32_t operation = (uint32_t)look->call.arguments[1] & FUTEX_CMD_MASK, value = (uint32_t)look->call.arguments[2];
    uint64_t futex = waiter->futex = look->call.arguments[0];
    bool has_bitset = operation == FUTEX_WAIT_BITSET;
    if (look->state == THREAD_LOCK) {
        waiter->owner_offset = MUTEX_OWNER;
        waiter->contended_value = (has_bitset || operation == FUTEX_WAIT) && value == MUTEX_CONTENDED ? value : 0;
    } else if (has_bitset && value == RWLOCK_WRITER_HAS_WAITERS) {
        waiter->owner_offset = (uint16_t)(rwlock_start(futex, value) + RWLOCK_OWNER - futex);
        waiter->contended_value = value;
    }
    /* Rust calls syscall(), so only the innermost frame is libc's. */
    if (has_bitset && look->stack.depth > 1 && look->stack.frames[0].module != look->stack.frames[1].module)
        waiter->may_be_woken_by_hook = value == MUTEX_CONTENDED || rust_rwlock_has_waiters(value) ||
                                       rust_rwlock_has_waiters(read_word(process, futex - RUST_RWLOCK_WRITERS));
    if (has_bitset && (waiter->owner_offset || rwlock_holds_back_readers(value)))
        waiter->rwlock = rwlock_start(futex, value);
    return waiter->owner_offset || waiter->rwlock || waiter->may_be_woken_by_hook;
}

static struct lock_place place_of(struct lock_watch *self, struct remote_process *process, uint64_t futex)
{
    int64_t now = clock_monotonic_ns();
    if (now - self->places_since > PLACE_LIFETIME) {
        map_clear(&self->place_of_futex);
        map_clear(&self->outer_tids);
        self->places.count = 0;
        self->places_since = now;
    }
    bool is_new;
    uint64_t *index = map_slot(&self->place_of_futex, futex, &is_new);
    if (is_new) {
        *index = self->places.count;
        VEC_PUSH(&self->places, lock_place_find(process, futex));
    }
    return self->places.items[*index];
}

struct lock_place lock_watch_note(struct lock_watch *watch, struct remote_process *process, pid_t tid,
                                  const struct look *look)
{
    uint64_t index;
    if (map_get(&watch->waiter_of_tid, (uint64_t)tid, &index)) {
        struct futex_waiter moved = VEC_POP(&watch->waiters);
        watch->waiters.items[index] = moved;
        map_put(&watch->waiter_of_tid, (uint64_t)moved.tid, index);
        map_remove(&watch->waiter_of_tid, (uint64_t)tid);
    }
    struct futex_waiter waiter = {.tid = tid};
    if (!look || !describe_wait(process, look, &waiter))
        return (struct lock_place){0};
    map_put(&watch->waiter_of_tid, (uint64_t)tid, watch->waiters.count);
    VEC_PUSH(&watch->waiters, waiter);
    return place_of(watch, process, waiter.futex);
}

/* ---- Holders ---- */

static pid_t inner_tid(pid_t pid, pid_t tid)
{
    char status[TASK_STATUS_SIZE];
    return remote_read_text(status, sizeof status, "/proc/%d/task/%d/status", pid, tid) ? task_status_inner_id(status)
                                                                                        : 0;
}

/* A lock records the id that its owner has in its own PID namespace. This returns 0 if the process has no such thread.
 */
static pid_t find_thread(struct lock_watch *self, pid_t pid, pid_t inner)
{
    bool is_new;
    uint64_t *outer = map_slot(&self->outer_tids, (uint32_t)inner, &is_new);
    if (!is_new)
        return (pid_t)*outer;
    if (inner_tid(pid, inner) == inner)
        return (pid_t)(*outer = (uint64_t)inner);
    CLEANUP(vec_deinit) tid_vec tids = {0};
    if (inner_tid(pid, pid) != pid)
        remote_list_threads(pid, &tids);
    VEC_FOREACH (tid, &tids)
        map_put(&self->outer_tids, (uint32_t)inner_tid(pid, *tid), (uint64_t)*tid);
    return (pid_t)*map_find(&self->outer_tids, (uint32_t)inner);
}

static void ask_runtime(struct lock_watch *self, struct region_locks *locks, const struct futex_waiter *waiter,
                        const struct holder_look *look)
{
    struct region_lock_question *question = locks->questions;
    while (question < locks->questions + REGION_LOCK_QUESTIONS && question->futex != waiter->futex)
        question++;
    if (question == locks->questions + REGION_LOCK_QUESTIONS) {
        question = &locks->questions[self->next_question++ % REGION_LOCK_QUESTIONS];
        question->owner_offset = 0;
        question->weight = 0;
        question->futex = waiter->futex;
    }
    if (look->holding == HOLDING_RUNNING) {
        question->contended_value = waiter->contended_value;
        question->owner_offset = waiter->owner_offset;
    }
    if (waiter->may_be_woken_by_hook)
        question->weight += look->weight;
    locks->asked_until = (uint64_t)(look->time + QUESTION_LIFETIME);
}

static void take_holders_stack(struct remote_process *process, struct look_scratch *scratch, struct holder_look *holder)
{
    pid_t viewer = process->viewer;
    CLEANUP(close) int fd = schedule_open(image_pid(process->image), holder->tid);
    struct schedule schedule;
    struct look look;
    if (schedule_read(fd, &schedule) && wall_look(process, holder->tid, fd, scratch, &schedule, &look)) {
        holder->holding = look.state == THREAD_RUNNING ? HOLDING_RUNNING : HOLDING_BLOCKED;
        holder->stack = look.stack;
    }
    const struct region_header *header = image_header(process->image);
    if (holder->holding == HOLDING_RUNNING && !(header && header->applied.cpu_hz))
        perf_snapshot(process, holder->tid, scratch->frames, &holder->stack);
    process->viewer = viewer;
}

static void look_at_holder(struct lock_watch *self, struct remote_process *process, struct look_scratch *scratch,
                           const struct futex_waiter *waiter, struct holder_look *holder)
{
    uint64_t owner_word = waiter->futex + waiter->owner_offset;
    pid_t owner = (pid_t)read_word(process, owner_word);
    holder->holding = owner ? HOLDING_UNKNOWN : HOLDING_FREE;
    holder->tid = owner > 0 ? find_thread(self, image_pid(process->image), owner) : 0;
    if (!holder->tid)
        return;
    take_holders_stack(process, scratch, holder);
    /* A thread that has let go of the lock meanwhile has run, and its stack may be from after that. */
    if (holder->holding != HOLDING_UNKNOWN && (pid_t)read_word(process, owner_word) != owner) {
        free(TAKE(holder->stack.frames));
        holder->holding = HOLDING_RUNNING;
    }
}

static int compare_futexes(const void *a, const void *b)
{
    return COMPARE(((const struct futex_waiter *)a)->futex, ((const struct futex_waiter *)b)->futex);
}

void lock_watch_tick(struct lock_watch *watch, struct remote_process *process, struct look_scratch *scratch,
                     int64_t now, int64_t gap)
{
    size_t count = watch->waiters.count, at = 0;
    if (!count)
        return;
    CLEANUP(free) struct futex_waiter *sorted = xcalloc(count, sizeof *sorted);
    qsort(memcpy(sorted, watch->waiters.items, count * sizeof *sorted), count, sizeof *sorted, compare_futexes);
    while (at < count && sorted[at].futex <= watch->last_futex)
        at++;
    process->viewer = sorted[0].tid;
    struct region_header *header = image_header(process->image);
    for (size_t end = at + count, locks = 0; at < end && locks < LOCKS_PER_TICK; locks++) {
        const struct futex_waiter *waiter = &sorted[at % count];
        struct holder_look holder = {waiter->futex, .time = now, .holding = HOLDING_UNKNOWN};
        for (; at < end && sorted[at % count].futex == waiter->futex; at++)
            holder.weight += (uint32_t)MAX(MIN(gap, NS_PER_SECOND) / GAP_UNIT, 1);
        if (waiter->owner_offset)
            look_at_holder(watch, process, scratch, waiter, &holder);
        if (waiter->rwlock && !holder.tid)
            holder.has_readers = rwlock_has_readers(read_word(process, waiter->rwlock));
        if (header && (holder.holding == HOLDING_RUNNING || waiter->may_be_woken_by_hook))
            ask_runtime(watch, &header->locks, waiter, &holder);
        VEC_PUSH(&watch->looks, holder);
        watch->last_futex = waiter->futex;
    }
}
