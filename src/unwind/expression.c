#include "unwind/expression.h"

/* DWARF 5, section 2.5.1. */
enum operation {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST1S = 0x09,
    OP_CONST2U = 0x0a,
    OP_CONST2S = 0x0b,
    OP_CONST4U = 0x0c,
    OP_CONST4S = 0x0d,
    OP_CONST8U = 0x0e,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DUP = 0x12,
    OP_DROP = 0x13,
    OP_OVER = 0x14,
    OP_PICK = 0x15,
    OP_SWAP = 0x16,
    OP_ROT = 0x17,
    OP_ABS = 0x19,
    OP_AND = 0x1a,
    OP_DIV = 0x1b,
    OP_MINUS = 0x1c,
    OP_MOD = 0x1d,
    OP_MUL = 0x1e,
    OP_NEG = 0x1f,
    OP_NOT = 0x20,
    OP_OR = 0x21,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_SHR = 0x25,
    OP_SHRA = 0x26,
    OP_XOR = 0x27,
    OP_BRA = 0x28,
    OP_EQ = 0x29,
    OP_GE = 0x2a,
    OP_GT = 0x2b,
    OP_LE = 0x2c,
    OP_LT = 0x2d,
    OP_NE = 0x2e,
    OP_SKIP = 0x2f,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_REG0 = 0x50,
    OP_REG31 = 0x6f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
    OP_REGX = 0x90,
    OP_BREGX = 0x92,
    OP_DEREF_SIZE = 0x94,
    OP_NOP = 0x96,
};
#define MAX_DEPTH 12
#define MAX_STEPS 256
#define WORD_BITS 64

/* Any fault fails `code`, which also ends the run. */
struct machine {
    struct cursor code;
    const uint8_t *start;
    const struct unwind_regs *regs;
    const struct unwind_memory *memory;
    bool needs_register;
    unsigned depth;
    uintptr_t stack[MAX_DEPTH];
};

static uintptr_t fail(struct machine *self)
{
    cursor_fail(&self->code);
    return 0;
}

static void push(struct machine *self, uintptr_t value)
{
    if (self->depth == MAX_DEPTH)
        fail(self);
    else
        self->stack[self->depth++] = value;
}

static uintptr_t pop(struct machine *self)
{
    return self->depth > 0 ? self->stack[--self->depth] : fail(self);
}

static uintptr_t peek(struct machine *self, unsigned index)
{
    return index < self->depth ? self->stack[self->depth - 1 - index] : fail(self);
}

/* Moves the top entry down to be the last of the top `count`. */
static void sink(struct machine *self, unsigned count)
{
    if (count > self->depth) {
        fail(self);
        return;
    }
    for (uintptr_t *entry = &self->stack[self->depth - 1]; count > 1; count--, entry--) {
        uintptr_t below = entry[-1];
        entry[-1] = entry[0];
        entry[0] = below;
    }
}

static uintptr_t register_value(struct machine *self, uint64_t reg)
{
    if (reg == UNWIND_PC)
        return self->regs->pc;
    if (unwind_regs_has(self->regs, reg))
        return self->regs->value[reg];
    self->needs_register = true;
    return fail(self);
}

static uintptr_t register_plus_offset(struct machine *self, uint64_t reg)
{
    uintptr_t offset = cursor_sleb(&self->code);
    return register_value(self, reg) + offset;
}

static uintptr_t load(struct machine *self, unsigned size)
{
    uintptr_t word;
    uintptr_t address = pop(self);
    if (self->code.failed || size == 0 || size > sizeof word || !unwind_read(self->memory, address, &word))
        return fail(self);
    return word & UINTPTR_MAX >> (WORD_BITS - 8 * size);
}

static void branch(struct machine *self, bool taken)
{
    uintptr_t distance = cursor_signed(&self->code, 2);
    if (!taken || self->code.failed)
        return;
    struct cursor whole = {.at = self->start, .end = self->code.end};
    cursor_take(&whole, (uintptr_t)(self->code.at - self->start) + distance);
    self->code = whole;
}

static uintptr_t magnitude(uintptr_t value)
{
    return (intptr_t)value < 0 ? -value : value;
}

static uintptr_t divide_signed(uintptr_t left, uintptr_t right)
{
    uintptr_t quotient = magnitude(left) / magnitude(right);
    return (intptr_t)(left ^ right) < 0 ? -quotient : quotient;
}

static uintptr_t binary_result(struct machine *self, uint8_t operation)
{
    uintptr_t right = pop(self);
    uintptr_t left = pop(self);
    switch (operation) {
    case OP_AND:
        return left & right;
    case OP_OR:
        return left | right;
    case OP_XOR:
        return left ^ right;
    case OP_PLUS:
        return left + right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_DIV:
        return right ? divide_signed(left, right) : fail(self);
    case OP_MOD:
        return right ? left % right : fail(self);
    case OP_SHL:
        return right < WORD_BITS ? left << right : 0;
    case OP_SHR:
        return right < WORD_BITS ? left >> right : 0;
    case OP_SHRA:
        return (uintptr_t)((intptr_t)left >> (right < WORD_BITS ? right : WORD_BITS - 1));
    case OP_EQ:
        return left == right;
    case OP_NE:
        return left != right;
    case OP_GE:
        return (intptr_t)left >= (intptr_t)right;
    case OP_GT:
        return (intptr_t)left > (intptr_t)right;
    case OP_LE:
        return (intptr_t)left <= (intptr_t)right;
    case OP_LT:
        return (intptr_t)left < (intptr_t)right;
    default:
        return fail(self);
    }
}

/* Takes an operation's operands and gives the value that it pushes. */
static uintptr_t result_of(struct machine *self, uint8_t operation)
{
    struct cursor *code = &self->code;
    switch (operation) {
    case OP_LIT0 ... OP_LIT31:
        return operation - OP_LIT0;
    case OP_REG0 ... OP_REG31:
        return register_value(self, operation - OP_REG0);
    case OP_REGX:
        return register_value(self, cursor_uleb(code));
    case OP_BREG0 ... OP_BREG31:
        return register_plus_offset(self, operation - OP_BREG0);
    case OP_BREGX:
        return register_plus_offset(self, cursor_uleb(code));
    case OP_CONST1U:
        return cursor_unsigned(code, 1);
    case OP_CONST1S:
        return cursor_signed(code, 1);
    case OP_CONST2U:
        return cursor_unsigned(code, 2);
    case OP_CONST2S:
        return cursor_signed(code, 2);
    case OP_CONST4U:
        return cursor_unsigned(code, 4);
    case OP_CONST4S:
        return cursor_signed(code, 4);
    case OP_CONST8U:
    case OP_CONST8S:
    case OP_ADDR:
        return cursor_unsigned(code, 8);
    case OP_CONSTU:
        return cursor_uleb(code);
    case OP_CONSTS:
        return cursor_sleb(code);
    case OP_DUP:
        return peek(self, 0);
    case OP_OVER:
        return peek(self, 1);
    case OP_PICK:
        return peek(self, cursor_u8(code));
    case OP_DEREF:
        return load(self, sizeof(uintptr_t));
    case OP_DEREF_SIZE:
        return load(self, cursor_u8(code));
    case OP_ABS:
        return magnitude(pop(self));
    case OP_NEG:
        return -pop(self);
    case OP_NOT:
        return ~pop(self);
    case OP_PLUS_UCONST:
        return pop(self) + cursor_uleb(code);
    default:
        return binary_result(self, operation);
    }
}

static void execute(struct machine *self, uint8_t operation)
{
    switch (operation) {
    case OP_NOP:
        break;
    case OP_DROP:
        pop(self);
        break;
    case OP_SWAP:
        sink(self, 2);
        break;
    case OP_ROT:
        sink(self, 3);
        break;
    case OP_SKIP:
        branch(self, true);
        break;
    case OP_BRA:
        branch(self, pop(self) != 0);
        break;
    default:
        push(self, result_of(self, operation));
        break;
    }
}

enum evaluation expression_evaluate(struct cursor code, const struct unwind_regs *regs,
                                    const struct unwind_memory *memory, const uintptr_t *initial, uintptr_t *result)
{
    struct machine self = {.code = code, .start = code.at, .regs = regs, .memory = memory};
    if (initial)
        push(&self, *initial);
    for (unsigned steps = 0; cursor_left(&self.code) > 0; steps++) {
        if (steps == MAX_STEPS)
            return EVALUATION_FAILED;
        execute(&self, cursor_u8(&self.code));
    }
    *result = pop(&self);
    if (self.needs_register)
        return EVALUATION_NEEDS_REGISTER;
    return self.code.failed ? EVALUATION_FAILED : EVALUATED;
}

bool expression_is_near_fp(struct cursor code, bool is_loaded, int64_t *offset)
{
    if (cursor_u8(&code) != OP_BREG0 + UNWIND_FP)
        return false;
    *offset = (int64_t)cursor_sleb(&code);
    return (!is_loaded || cursor_u8(&code) == OP_DEREF) && !code.failed && code.at == code.end;
}
