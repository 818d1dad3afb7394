/* Keeps each thread's present set of labels, and works out from that and its phase the context of its cells.
 * region/labels.h says what a context is. */
#pragma once

#include "runtime/os/table.h"

struct thread;

struct thread_labels {
    struct region_thread_labels *shown; /* NULL until a thread with this state has had labels in this region */
    struct table contexts;              /* of the repetition `phase`: set -> value: context */
    uint32_t phase;
};

/* Sets `self->context` after the thread's labels, phase or region have changed. The thread must be THREAD_BUSY. */
void labels_apply(struct thread *self);

/* For a thread that has ended. */
void labels_retire(struct thread *thread);
