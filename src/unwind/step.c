/* Steps out of one frame: by a row of CFI, or by the frame pointer where there is none. */
#include "unwind/expression.h"
#include "unwind/row.h"
#include "unwind/stub.h"

/* What a frame pointer points to, on both CPUs. */
struct frame_record {
    uintptr_t fp, return_address;
};

struct frame {
    const struct unwind_module *module;
    const struct unwind_memory *memory;
    const struct unwind_regs *regs;
    struct fde fde;
    const struct row *row;
    uintptr_t cfa;
};

static enum evaluation register_value(const struct unwind_regs *regs, unsigned reg, uintptr_t *value)
{
    if (!unwind_regs_has(regs, reg))
        return EVALUATION_NEEDS_REGISTER;
    *value = regs->value[reg];
    return EVALUATED;
}

static enum evaluation evaluate(const struct frame *frame, int32_t expression, const uintptr_t *initial,
                                uintptr_t *result)
{
    return expression_evaluate(row_expression(frame->module, &frame->fde, expression), frame->regs, frame->memory,
                               initial, result);
}

static enum evaluation find_cfa(struct frame *frame)
{
    const struct row *row = frame->row;
    if (row->cfa_is_expression)
        return evaluate(frame, row->cfa_expression, NULL, &frame->cfa);
    if (row->cfa_register >= UNWIND_REGISTER_COUNT)
        return EVALUATION_FAILED;

    unsigned base = row->cfa_register;
    uintptr_t offset = (uintptr_t)row->cfa_offset;
    struct location fp = row_location(row, UNWIND_FP);
    if (base == UNWIND_SP && !unwind_regs_has(frame->regs, UNWIND_SP) && fp.kind == LOCATION_AT_OFFSET) {
        /* A step by frame pointer lost SP, but FP points to the slot where this frame saved its caller's. */
        base = UNWIND_FP;
        offset = -(uintptr_t)fp.operand;
    }
    if (!unwind_regs_has(frame->regs, base))
        return EVALUATION_NEEDS_REGISTER;
    frame->cfa = frame->regs->value[base] + offset;
    return EVALUATED;
}

static enum evaluation load_slot(const struct frame *frame, unsigned reg, uintptr_t slot, uintptr_t *value)
{
    if (unwind_read(frame->memory, slot, value))
        return EVALUATED;
    /* In an epilogue the CFI still names the slots of registers already popped, and a copied stack starts above them.
     */
    uintptr_t below_sp = frame->regs->value[UNWIND_SP] - slot;
    if (frame->regs->exact_pc && reg != frame->fde.cie.return_column && below_sp > 0 && below_sp <= UNWIND_RED_ZONE)
        return register_value(frame->regs, reg, value);
    return EVALUATION_FAILED;
}

static enum evaluation callers_value(const struct frame *frame, unsigned reg, uintptr_t *value)
{
    struct location location = row_location(frame->row, reg);
    switch (location.kind) {
    case LOCATION_AT_OFFSET:
        return load_slot(frame, reg, frame->cfa + (uintptr_t)location.operand, value);
    case LOCATION_IS_OFFSET:
        *value = frame->cfa + (uintptr_t)location.operand;
        return EVALUATED;
    case LOCATION_UNCHANGED:
        return register_value(frame->regs, reg, value);
    case LOCATION_IN_REGISTER:
        return register_value(frame->regs, (unsigned)location.operand, value);
    case LOCATION_IS_EXPRESSION:
        return evaluate(frame, location.operand, &frame->cfa, value);
    case LOCATION_AT_EXPRESSION: {
        enum evaluation status = evaluate(frame, location.operand, &frame->cfa, value);
        return status == EVALUATED ? load_slot(frame, reg, *value, value) : status;
    }
    default:
        return EVALUATION_FAILED;
    }
}

static bool in_window(const struct unwind_memory *memory, uintptr_t address)
{
    return address >= memory->low && address <= memory->high;
}

/* Callers lie higher on the stack, unless the walk comes back to it from another one. Only an interrupted function can
 * be without a frame, or a stub that says so by a frame address above its caller's SP. */
static bool makes_progress(const struct frame *frame, uintptr_t callers_sp)
{
    uintptr_t sp = frame->regs->value[UNWIND_SP];
    return callers_sp > sp || (callers_sp == sp && (frame->regs->exact_pc || frame->cfa > sp)) ||
           frame->fde.cie.signal_frame || (in_window(frame->memory, callers_sp) && !in_window(frame->memory, sp));
}

/* Rules read the registers of this frame, so none is replaced until all are worked out. Registers without a rule keep
 * their values even if the ABI lets a callee change them: libcrypto holds the CFA in one across its private calls. */
static void restore_registers(const struct frame *frame, struct unwind_scratch *scratch, struct unwind_regs *regs)
{
    uintptr_t *values = row_spare_words(scratch);
    uint64_t restored = 0;
    for (uint64_t left = frame->row->changed; left; left &= left - 1) {
        unsigned reg = (unsigned)__builtin_ctzll(left);
        if (callers_value(frame, reg, &values[reg]) == EVALUATED)
            restored |= UINT64_C(1) << reg;
    }
    regs->known = (regs->known & ~frame->row->changed) | restored;
    for (; restored; restored &= restored - 1)
        regs->value[__builtin_ctzll(restored)] = values[__builtin_ctzll(restored)];
}

enum unwind_result unwind_step(const struct unwind_module *module, const struct unwind_memory *memory,
                               struct unwind_scratch *scratch, struct unwind_regs *regs)
{
    struct frame frame;
    frame.module = module;
    frame.memory = memory;
    frame.regs = regs;
    if (!fde_find(module, unwind_frame_address(regs), &frame.fde))
        return UNWIND_NO_CFI;
    if (frame.fde.cie.signal_frame && stub_step(memory, regs))
        return UNWIND_STEPPED;
    frame.row = row_find(module, &frame.fde, unwind_frame_address(regs), scratch);
    if (!frame.row)
        return UNWIND_FAILED;
    if (row_location(frame.row, frame.fde.cie.return_column).kind == LOCATION_UNDEFINED)
        return UNWIND_WHOLE;

    uintptr_t pc = 0;
    frame.cfa = 0;
    enum evaluation status = find_cfa(&frame);
    uintptr_t sp = frame.cfa;
    if (status == EVALUATED)
        status = callers_value(&frame, frame.fde.cie.return_column, &pc);
    if (status == EVALUATED && row_location(frame.row, UNWIND_SP).kind > LOCATION_UNDEFINED)
        status = callers_value(&frame, UNWIND_SP, &sp);
    if (status != EVALUATED)
        return status == EVALUATION_NEEDS_REGISTER ? UNWIND_NEEDS_REGISTER : UNWIND_FAILED;
    if (!makes_progress(&frame, sp))
        return UNWIND_FAILED;
    if (pc == 0 && !frame.fde.cie.signal_frame)
        return UNWIND_WHOLE; /* how coroutine libraries end a stack */

    restore_registers(&frame, scratch, regs);
    unwind_regs_set(regs, UNWIND_SP, sp);
    regs->pc = unwind_strip_pointer(pc);
    regs->exact_pc = frame.fde.cie.signal_frame;
    return UNWIND_STEPPED;
}

enum unwind_result unwind_step_frame_pointer(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    if (stub_step(memory, regs))
        return UNWIND_STEPPED;
    if (!unwind_regs_has(regs, UNWIND_FP))
        return UNWIND_NEEDS_REGISTER;

    uintptr_t fp = regs->value[UNWIND_FP];
    struct frame_record record;
    if (fp % sizeof fp != 0 || fp < regs->value[UNWIND_SP] || fp > UINTPTR_MAX - sizeof record ||
        !unwind_read(memory, fp + offsetof(struct frame_record, fp), &record.fp) ||
        !unwind_read(memory, fp + offsetof(struct frame_record, return_address), &record.return_address) ||
        record.fp == fp || record.return_address == 0)
        return UNWIND_FAILED;

    regs->pc = unwind_strip_pointer(record.return_address);
    regs->exact_pc = false;
    regs->value[UNWIND_SP] = fp + sizeof record;
    regs->known = (uint64_t)UNWIND_RECORD_ENDS_FRAME << UNWIND_SP;
    unwind_regs_set(regs, UNWIND_FP, record.fp);
    return UNWIND_STEPPED;
}
