/* Writes a thread's wall samples: an unbroken trail of stretches, each in one state and one stack. */
#pragma once

#include "record/collector.h"
#include "record/wall/wall_probe.h"
#include "store/thread_state.h"

/* The members after `thread` describe the stretch that has not been written yet. */
struct wall_trail {
    struct recorder *recorder;
    uint32_t thread;
    int64_t started, ended;
    uint32_t stack, labels;
    enum thread_state state;
    bool is_continued; /* an earlier part of the same wait has been written */
    int64_t unseen;    /* how much of a wait lies before the first look that found it, or after the last */
    int64_t checked;   /* up to here, a running thread is known to have had a CPU */
};

void wall_trail_init(struct wall_trail *trail, struct recorder *recorder, uint32_t thread, int64_t since);

/* The thread did this from the end of the trail until `until`. A running thread's stack is not used. */
void wall_trail_extend(struct wall_trail *trail, uint32_t stack, uint32_t labels, enum thread_state state,
                       int64_t until);

/* A look has found that the thread has run, or is ready to. The scheduler's counters have changed by this much in the
 * `gap` since the previous look. */
void wall_trail_observe(struct wall_trail *trail, const struct schedule *change, int64_t gap, bool is_throttled);

/* Writes what is pending. */
void wall_trail_write(struct wall_trail *trail);
