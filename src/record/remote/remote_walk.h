/* Walks a copy of another process's stack, and turns it into a stack of the recording. */
#pragma once

#include "record/remote/remote_process.h"

enum {
    REMOTE_MAX_DEPTH = 512
};

struct remote_sample {
    struct unwind_regs regs;
    const void *stack; /* a copy from SP upwards */
    size_t stack_size;
    /* The thread is asleep, so the stack beyond the copy may be read too; and nobody reports new mappings. */
    bool is_asleep;
};

struct remote_frame {
    struct remote_module *module; /* NULL for generated code */
    uint64_t address;             /* in the module; else in the process */
};

enum remote_ending {
    REMOTE_WHOLE,
    REMOTE_INCOMPLETE,
    REMOTE_TRUNCATED,
};

struct remote_stack {
    enum remote_ending ending;
    bool crosses_signal; /* Some of the frames are those of a signal handler. */
    size_t depth;
    struct remote_frame *frames; /* innermost first, without Sonde's own */
};

/* The caller points `stack->frames` at room for REMOTE_MAX_DEPTH. */
void remote_walk(struct remote_process *process, const struct remote_sample *sample, struct remote_stack *stack);

/* The stack's id in the store, under the marker of its ending. Never 0. For the recorder's thread only. */
uint32_t remote_stack_save(struct image *image, const struct remote_stack *stack);
/* The same for a process that has no image. Its generated code gets no names. */
uint32_t remote_stack_save_without_image(struct recorder *recorder, pid_t pid, const struct remote_stack *stack);
