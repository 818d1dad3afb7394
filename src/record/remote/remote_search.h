/* Finds the frame pointer of a sleeping thread, which /proc does not show, by looking for its frame record.
 *
 * A frame's unused parts hold records left by earlier calls, so a record counts only if its return address follows a
 * call that can have led to this function. */
#pragma once

#include "record/remote/remote_process.h"

struct frame_search {
    struct remote_process *process;
    const struct unwind_memory *memory;
    struct unwind_function function;
    uint64_t predicted; /* from the function's prologue; 0 if there is none, or once it has been tried */
    uint64_t next, end;
};

/* `regs` are those of a frame in `function`. */
void frame_search_init(struct frame_search *search, struct remote_process *process, const struct unwind_memory *memory,
                       struct unwind_function function, const struct unwind_regs *regs);

/* The next likeliest value of FP; false if none is left. It `is_confirmed` if the prologue or a direct call vouches for
 * it. */
bool frame_search_next(struct frame_search *search, uint64_t *fp, bool *is_confirmed);

/* Whether the instruction before `return_address` calls the function by name. */
bool frame_search_is_direct_caller(const struct frame_search *search, uint64_t return_address);
