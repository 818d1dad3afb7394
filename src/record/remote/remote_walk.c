#include "record/remote/remote_walk.h"

#include "record/remote/remote_search.h"
#include "unwind/policy.h"

enum {
    BLOCK_SIZE = 4096,
    MAX_GUESSES = 64,
    MAX_STEPS = 2 * REMOTE_MAX_DEPTH,
};

/* Where a walk stands. Copying it lets a guess be tried and taken back. */
struct position {
    struct unwind_regs regs;
    size_t depth, steps;
};

struct walker {
    struct remote_process *process;
    bool is_asleep;
    struct unwind_memory memory;
    struct position at;
    struct remote_stack *stack;
    bool needs_frame_pointer; /* why the walk stopped */
    uintptr_t pcs[MAX_STEPS]; /* of every frame so far, Sonde's too */
    uintptr_t block_address;  /* the last block that was read from the process */
    uint8_t block[BLOCK_SIZE];
    struct unwind_scratch scratch;
};

/* Code stays as it was when the sample was taken. So does the stack, but only while the thread sleeps. */
static bool read_process(void *context, uintptr_t address, uintptr_t *word)
{
    struct walker *walker = context;
    if (remote_is_code(walker->process, address))
        return remote_read(walker->process, address, word, sizeof *word) == sizeof *word;
    if (!walker->is_asleep || address % sizeof *word != 0 || address < BLOCK_SIZE)
        return false;
    uintptr_t block = address - address % BLOCK_SIZE;
    if (block != walker->block_address) {
        if (remote_read(walker->process, block, walker->block, BLOCK_SIZE) != BLOCK_SIZE)
            return false;
        walker->block_address = block;
    }
    memcpy(word, walker->block + (address - block), sizeof *word);
    return true;
}

static const struct remote_mapping *mapping_at(struct walker *walker, uintptr_t address)
{
    return walker->is_asleep ? remote_find_current_mapping(walker->process, address)
                             : remote_find_mapping(walker->process, address);
}

static enum unwind_move leave_frame(struct walker *walker, const struct remote_mapping *mapping)
{
    const struct remote_file *file = mapping->file;
    struct unwind_code code = {.cfi = file ? &mapping->cfi : NULL,
                               .entry = file && file->entry ? mapping->bias + file->entry : 0};
    enum unwind_move move = unwind_leave_frame(&code, &walker->memory, &walker->scratch, &walker->at.regs);
    walker->stack->crosses_signal |= move == UNWIND_TO_INTERRUPTED;
    if (move == UNWIND_TO_INTERRUPTED && !mapping->is_sonde)
        walker->stack->frames[walker->at.depth - 1].address++;
    if (move == UNWIND_PAST_ROOT && !mapping->is_sonde)
        walker->at.depth--;
    return move;
}

/* Walks on from the current frame. When a register is missing, that frame is left as the current one. */
static enum remote_ending walk_on(struct walker *walker)
{
    struct position *at = &walker->at;
    walker->needs_frame_pointer = false;
    for (; at->depth < REMOTE_MAX_DEPTH && at->steps < MAX_STEPS; at->steps++) {
        uintptr_t address = unwind_frame_address(&at->regs);
        const struct remote_mapping *mapping = mapping_at(walker, address);
        if (!mapping)
            return REMOTE_INCOMPLETE;
        walker->pcs[at->steps] = at->regs.pc;
        if (!mapping->is_sonde)
            walker->stack->frames[at->depth++] = (struct remote_frame){mapping->module, address - mapping->bias};

        enum unwind_move move = leave_frame(walker, mapping);
        if (move == UNWIND_AT_ROOT || move == UNWIND_PAST_ROOT)
            return REMOTE_WHOLE;
        if (move == UNWIND_MISSING_REGISTER || move == UNWIND_LOST) {
            walker->needs_frame_pointer = move == UNWIND_MISSING_REGISTER && !unwind_regs_has(&at->regs, UNWIND_FP);
            return REMOTE_INCOMPLETE;
        }
    }
    return REMOTE_TRUNCATED;
}

/* A stale record leads through frames that have returned, and joins the true stack at or before the true caller. */
static bool passes_a_likelier_caller(const struct walker *walker, const struct frame_search *search, size_t first)
{
    for (size_t i = first; i < walker->at.steps; i++)
        if (frame_search_is_direct_caller(search, walker->pcs[i]))
            return true;
    return false;
}

/* A return address of zero ends a coroutine's stack, but also a chain of stale records that runs into cleared memory.
 */
static bool ended_on_zero(struct walker *walker)
{
    uintptr_t address = unwind_frame_address(&walker->at.regs);
    const struct remote_mapping *mapping = remote_find_mapping(walker->process, address);
    return mapping && unwind_find_rule(&mapping->cfi, address, &walker->scratch).kind <= UNWIND_RULE_FP;
}

/* Tries the frame records that the search offers, until one leads to the end of the stack. */
static enum remote_ending walk_on_by_search(struct walker *walker)
{
    const struct position stuck = walker->at;
    const struct remote_mapping *mapping = remote_find_mapping(walker->process, unwind_frame_address(&stuck.regs));
    struct unwind_function function;
    if (!mapping || !unwind_find_function(&mapping->cfi, unwind_frame_address(&stuck.regs), &function))
        return REMOTE_INCOMPLETE;
    const struct unwind_module cfi = mapping->cfi;

    struct frame_search search;
    frame_search_init(&search, walker->process, &walker->memory, function, &stuck.regs);
    uint64_t fp;
    bool is_confirmed;
    for (int guess = 0; guess < MAX_GUESSES && frame_search_next(&search, &fp, &is_confirmed); guess++) {
        unwind_regs_set(&walker->at.regs, UNWIND_FP, fp);
        if (unwind_step(&cfi, &walker->memory, &walker->scratch, &walker->at.regs) == UNWIND_STEPPED) {
            walker->at.steps++;
            enum remote_ending ending = walk_on(walker);
            bool is_doubtful = !is_confirmed && ((ending == REMOTE_WHOLE && ended_on_zero(walker)) ||
                                                 passes_a_likelier_caller(walker, &search, stuck.steps + 1));
            if (ending != REMOTE_INCOMPLETE && !is_doubtful)
                return ending;
        }
        walker->at = stuck;
    }
    return REMOTE_INCOMPLETE;
}

void remote_walk(struct remote_process *process, const struct remote_sample *sample, struct remote_stack *stack)
{
    uintptr_t sp = sample->regs.value[UNWIND_SP];
    struct walker walker; /* its large arrays need no clearing */
    walker.process = process;
    walker.is_asleep = sample->is_asleep;
    walker.memory = (struct unwind_memory){.low = sp,
                                           .high = sp + sample->stack_size,
                                           .shift = (intptr_t)((uintptr_t)sample->stack - sp),
                                           .read_outside = read_process,
                                           .context = &walker};
    walker.at = (struct position){.regs = sample->regs};
    walker.stack = stack;
    walker.block_address = 0;

    process->walk_count++;
    stack->crosses_signal = false;
    stack->ending = walk_on(&walker);
    if (walker.needs_frame_pointer && sample->is_asleep)
        stack->ending = walk_on_by_search(&walker);
    stack->depth = walker.at.depth;
}

static uint32_t save_stack(struct recorder *recorder, struct image *image, const struct remote_stack *stack)
{
    struct store_writer *store = recorder_store(recorder);
    uint32_t id = 0;
    if (stack->ending != REMOTE_WHOLE || stack->depth == 0) {
        const char *root = stack->ending == REMOTE_TRUNCATED ? "[truncated]" : "[incomplete]";
        id = store_stack(store, 0, recorder_marker(recorder, root));
    }
    for (size_t i = stack->depth; i-- > 0;) {
        const struct remote_frame *frame = &stack->frames[i];
        uint32_t location = frame->module
                                ? recorder_location(recorder, remote_module_save(image, frame->module), frame->address)
                            : image ? image_location(image, 0, frame->address)
                                    : recorder_marker(recorder, "[jit]");
        id = store_stack(store, id, location);
    }
    return id;
}

uint32_t remote_stack_save(struct image *image, const struct remote_stack *stack)
{
    return save_stack(image_recorder(image), image, stack);
}

uint32_t remote_stack_save_without_image(struct recorder *recorder, pid_t pid, const struct remote_stack *stack)
{
    for (size_t i = 0; i < stack->depth; i++) {
        struct remote_module *module = stack->frames[i].module;
        if (module && !module->saved)
            module->saved = recorder_module(recorder, pid, &module->load);
    }
    return save_stack(recorder, NULL, stack);
}
