#include "runtime/labels/labels.h"

#include <errno.h>
#include <string.h>

#include "runtime/api/public.h"
#include "runtime/image.h"
#include "runtime/labels/label_sets.h"
#include "runtime/records.h"
#include "runtime/thread.h"

/* It is not in the thread's state, since it must outlast a fork and a reset. */
static __thread uint32_t current_set;

static COLD void add_shown(struct thread *self)
{
    region_ref ref = 0;
    struct region_thread_labels *shown = record_reserve(REGION_PAGE_KEPT, sizeof *shown, &ref);
    if (!shown)
        return;
    record_publish(&shown->record, REGION_RECORD_THREAD_LABELS);
    _Atomic region_ref *first = &region_header()->thread_labels;
    region_ref next = load_relaxed(first);
    do
        shown->next = next;
    while (!atomic_compare_exchange_weak(first, &next, ref));
    self->labels.shown = shown;
}

static NOINLINE uint32_t context_in_phase(struct thread *self, region_ref labels)
{
    struct thread_labels *own = &self->labels;
    if (own->phase != self->phase)
        table_clear(&own->contexts);
    own->phase = self->phase;
    const struct table_entry *known = table_find(&own->contexts, current_set, 0);
    if (known)
        return (uint32_t)known->value;
    region_ref ref = 0;
    struct region_labelled_phase *record = record_reserve(REGION_PAGE_KEPT, sizeof *record, &ref);
    if (!record)
        return self->phase;
    record->phase = self->phase;
    record->labels = labels;
    record_publish(&record->record, REGION_RECORD_LABELLED_PHASE);
    table_put(&own->contexts, (struct table_entry){.key = current_set, .value = REGION_CONTEXT_LABELLED | ref});
    return REGION_CONTEXT_LABELLED | ref;
}

/* A thread that is not being recorded has no serial number, and leaves the region alone. */
INLINE void apply(struct thread *self)
{
    region_ref labels = current_set && self->serial ? label_sets_record(current_set) : 0;
    if (unlikely(labels && !self->labels.shown))
        add_shown(self);
    if (self->labels.shown) {
        store_release(&self->labels.shown->labels, labels);
        store_release(&self->labels.shown->tid, self->tid);
    }
    if (!labels)
        self->context = self->phase;
    else
        self->context = likely(!self->phase) ? REGION_CONTEXT_LABELLED | labels : context_in_phase(self, labels);
}

void labels_apply(struct thread *self)
{
    apply(self);
}

void labels_retire(struct thread *thread)
{
    if (thread->labels.shown)
        store_release(&thread->labels.shown->tid, 0);
}

/* ---- The public interface ---- */

/* A thread that cannot enter because all are paused applies its labels when it next catches up. */
static COLD int switch_slowly(uint32_t set)
{
    struct thread *self = thread_enter();
    if (!self && current_thread && load_relaxed(&current_thread->state) != THREAD_IDLE)
        return -EBUSY;
    current_set = set;
    if (self) {
        labels_apply(self);
        thread_leave(self);
    }
    return 0;
}

/* Marking the thread keeps a CPU sample from seeing half of the change, and a reset from taking the region away. */
INLINE int switch_to(uint32_t set)
{
    struct thread *self = current_thread;
    if (unlikely(!self || !region_header() || load_relaxed(&self->state) != THREAD_IDLE))
        return switch_slowly(set);
    self->hook_sp = CALLER_SP;
    thread_set_state(self, THREAD_BUSY);
    if (unlikely(self->gate == STALE_GATE ||
                 (load_relaxed(&region_header()->gate) & ~REGION_GATE_OBSERVED) != self->gate)) {
        thread_leave(self);
        return switch_slowly(set);
    }
    current_set = set;
    apply(self);
    thread_leave(self);
    return 0;
}

static COLD int add_and_switch(const struct label_text *label)
{
    if (!image_ensure())
        return -ENOTSUP;
    struct thread *self = thread_enter();
    if (!self)
        return current_thread ? -EBUSY : -ENOMEM;
    int set = label_sets_add(current_set, label);
    if (set >= 0) {
        current_set = (uint32_t)set;
        labels_apply(self);
    } else if (set != -EINVAL || label->value_length) {
        count_loss(REGION_LOST_LABELS);
    }
    thread_leave(self);
    return set < 0 ? set : 0;
}

/* Cuts a long value between two characters of UTF-8. */
static COLD size_t cut_length(const char *value)
{
    size_t length = REGION_VALUE_LENGTH;
    while (length > REGION_VALUE_LENGTH - 3 && ((unsigned char)value[length] & 0xc0) == 0x80)
        length--;
    return length;
}

int sonde_label_set_bytes(const char *key, size_t key_length, const char *value, size_t value_length)
{
    if (unlikely(!key))
        return -EINVAL;
    struct label_text label = {key, value ? value : "", key_length, value ? value_length : 0};
    if (unlikely(label.value_length > REGION_VALUE_LENGTH))
        label.value_length = cut_length(label.value);
    int set = label_sets_find(current_set, &label);
    return likely(set >= 0) ? switch_to((uint32_t)set) : add_and_switch(&label);
}

int sonde_label_set(const char *key, const char *value)
{
    return sonde_label_set_bytes(key, key ? strlen(key) : 0, value, value ? strlen(value) : 0);
}

sonde_labels sonde_labels_save(void)
{
    return current_set;
}

int sonde_labels_restore(sonde_labels labels)
{
    if (labels == current_set)
        return 0;
    return likely(label_sets_has(labels)) ? switch_to(labels) : -EINVAL;
}
