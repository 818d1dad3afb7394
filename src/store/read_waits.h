/* Reads what each thread was doing over time, as `--wall` recorded it. */
#pragma once

#include "store/reader.h"
#include "store/thread_state.h"

/* Between `started` and `ended`, which is later, a thread was seen in one state for `time` nanoseconds. */
struct stored_state_slice {
    uint64_t thread; /* as in the file, which may be newer than the caller's outline */
    enum thread_state state;
    int64_t started, ended, time;
};

/* Visits the slices that overlap the time from `since` to `until`. */
typedef struct error *state_slice_fn(const struct stored_state_slice *slice, void *context);
struct error *read_state_slices(struct reader *reader, int64_t since, int64_t until, state_slice_fn *visit,
                                void *context);
