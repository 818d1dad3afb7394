/* The reader's questions about locks that threads are waiting for, and the runtime's answers.
 *
 * From outside, the reader sees neither the stack of a holder that is running, nor who holds a lock that records no
 * owner. It asks only about locks that it has found contended, so all others cost nothing. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    REGION_LOCK_QUESTIONS = 6
};

struct region_lock_question {
    _Atomic uint64_t futex; /* the word that threads wait on; 0 if the question is unused */

    /* If the offset is not 0, each CPU sample answers whose thread has its id that far after the futex, provided that
     * the futex holds `contended_value`. A value of 0 stands for any. */
    _Atomic uint16_t owner_offset, contended_value;

    /* The reader adds the waiting that it sees, and the next thread to wake a waiter answers for all of it. */
    _Atomic uint32_t weight;
};

struct region_locks {
    _Atomic uint64_t asked_until; /* the time at which the questions lapse; 0 if there are none */
    struct region_lock_question questions[REGION_LOCK_QUESTIONS];
};
