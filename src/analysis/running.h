/* Which processes of a recording that is under way exist at a given time. */
#pragma once

#include "analysis/recording.h"
#include "base/text.h"

/* A process that was left running when the recording ended still counts, but one of an earlier run does not. */
static inline bool process_runs_at(const struct recording *recording, const struct process *process, int64_t time)
{
    if (process->run != recording->run_count - 1 || process->started > time)
        return false;
    return !process->ending || process->ended > time || text_equal(process->ending, "detached");
}
