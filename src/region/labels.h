/* The kept records that give work its labels.
 *
 * A cell's key has one number, its context, for both the phase repetition and the set of labels. Without labels it is
 * the repetition's serial number, or 0. With labels it is REGION_CONTEXT_LABELLED plus the ref of a record: the set
 * itself outside phases, and a struct region_labelled_phase inside one. A set is a struct region_text of keys and
 * values in turn, each ended by NUL. */
#pragma once

#include "region/records.h"

#define REGION_CONTEXT_LABELLED (UINT32_C(1) << 31)

/* This value stands for all those that came after a limit was reached. */
#define REGION_OTHER_VALUE "[other]"

enum {
    REGION_LABEL_KEYS = 12,     /* in one process */
    REGION_LABEL_VALUES = 1000, /* of one key */
    REGION_LABEL_SETS = 10000,  /* past this many, a new combination gets REGION_OTHER_VALUE too */
    REGION_KEY_LENGTH = 63,
    REGION_VALUE_LENGTH = 255,
};
_Static_assert(sizeof(struct region_text) + (size_t)REGION_LABEL_KEYS * (REGION_KEY_LENGTH + REGION_VALUE_LENGTH + 2) <=
                   REGION_MAX_RECORD,
               "any set fits a record");

struct region_labelled_phase {
    struct region_record record;
    uint32_t phase;
    region_ref labels;
};

/* Shows a thread's present labels to a reader that finds it waiting. These records form a list from the header's
 * `thread_labels`. When its thread has ended, one passes to a later thread. */
struct region_thread_labels {
    struct region_record record;
    region_ref next;
    _Atomic int32_t tid; /* 0 while no thread has it */
    _Atomic region_ref labels;
    char padding[44]; /* so that no two threads write to one cache line */
};
