#include "unwind/row.h"

/* DWARF 5, section 6.4.2. The first three carry an operand in their low six bits. */
enum instruction {
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
};
#define INLINE_OPERAND_MASK 0x3f
#define MAX_REMEMBERED 16

struct __attribute__((may_alias)) rows {
    struct row current;
    struct row initial; /* as the CIE left it */
    struct row remembered[MAX_REMEMBERED];
    uintptr_t spare_words[UNWIND_REGISTER_COUNT];
};
_Static_assert(sizeof(struct rows) <= sizeof(struct unwind_scratch), "the rows must fit in the scratch memory");

/* Bad instructions fail `code`, which also ends the run. */
struct interpreter {
    struct cursor code;
    const struct unwind_module *module;
    const struct fde *fde;
    struct rows *rows;
    unsigned remembered;
    uintptr_t location;
};

static int32_t narrow(struct interpreter *self, uint64_t value)
{
    if ((int64_t)value != (int32_t)value)
        cursor_fail(&self->code);
    return (int32_t)value;
}

static int32_t scaled(struct interpreter *self, uint64_t value)
{
    return narrow(self, value * self->fde->cie.data_alignment);
}

static int32_t read_register(struct interpreter *self)
{
    uint64_t reg = cursor_uleb(&self->code);
    return reg < UNWIND_REGISTER_COUNT ? (int32_t)reg : UNWIND_REGISTER_COUNT;
}

static int32_t skip_expression(struct interpreter *self)
{
    uintptr_t distance = (uintptr_t)self->code.at - (uintptr_t)self->fde->instructions.at;
    cursor_block(&self->code);
    return narrow(self, distance);
}

/* Rules for registers that no walk needs, such as vector registers, are dropped. */
static void set_location(struct row *row, unsigned reg, struct location location)
{
    if (reg >= UNWIND_REGISTER_COUNT)
        return;
    row->locations[reg] = location;
    row->changed &= ~(UINT64_C(1) << reg);
    row->changed |= (uint64_t)(location.kind != LOCATION_UNCHANGED) << reg;
}

static void restore_location(struct rows *rows, unsigned reg)
{
    if (reg < UNWIND_REGISTER_COUNT)
        set_location(&rows->current, reg, row_location(&rows->initial, reg));
}

/* Reads the operands that follow the register, in an instruction that says where the register is saved. */
static struct location read_location(struct interpreter *self, uint8_t instruction)
{
    struct cursor *code = &self->code;
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
        return (struct location){scaled(self, cursor_uleb(code)), LOCATION_AT_OFFSET};
    case CFA_OFFSET_EXTENDED_SF:
        return (struct location){scaled(self, cursor_sleb(code)), LOCATION_AT_OFFSET};
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        return (struct location){scaled(self, -cursor_uleb(code)), LOCATION_AT_OFFSET};
    case CFA_VAL_OFFSET:
        return (struct location){scaled(self, cursor_uleb(code)), LOCATION_IS_OFFSET};
    case CFA_VAL_OFFSET_SF:
        return (struct location){scaled(self, cursor_sleb(code)), LOCATION_IS_OFFSET};
    case CFA_REGISTER:
        return (struct location){read_register(self), LOCATION_IN_REGISTER};
    case CFA_EXPRESSION:
        return (struct location){skip_expression(self), LOCATION_AT_EXPRESSION};
    case CFA_VAL_EXPRESSION:
        return (struct location){skip_expression(self), LOCATION_IS_EXPRESSION};
    case CFA_SAME_VALUE:
        return (struct location){0, LOCATION_UNCHANGED};
    case CFA_UNDEFINED:
        return (struct location){0, LOCATION_UNDEFINED};
    default:
        cursor_fail(code);
        return (struct location){0, LOCATION_UNDEFINED};
    }
}

static void set_cfa_register(struct interpreter *self)
{
    self->rows->current.cfa_register = (uint32_t)read_register(self);
    self->rows->current.cfa_is_expression = false;
}

static void remember_state(struct interpreter *self)
{
    if (self->remembered == MAX_REMEMBERED)
        cursor_fail(&self->code);
    else
        self->rows->remembered[self->remembered++] = self->rows->current;
}

static void restore_state(struct interpreter *self)
{
    if (self->remembered == 0)
        cursor_fail(&self->code);
    else
        self->rows->current = self->rows->remembered[--self->remembered];
}

static void advance(struct interpreter *self, uint64_t units)
{
    self->location += units * self->fde->cie.code_alignment;
}

static void execute(struct interpreter *self, uint8_t instruction)
{
    struct cursor *code = &self->code;
    struct row *row = &self->rows->current;
    unsigned operand = instruction & INLINE_OPERAND_MASK;

    switch (instruction) {
    case CFA_ADVANCE_LOC ... CFA_ADVANCE_LOC + INLINE_OPERAND_MASK:
        advance(self, operand);
        break;
    case CFA_OFFSET ... CFA_OFFSET + INLINE_OPERAND_MASK:
        set_location(row, operand, (struct location){scaled(self, cursor_uleb(code)), LOCATION_AT_OFFSET});
        break;
    case CFA_RESTORE ... CFA_RESTORE + INLINE_OPERAND_MASK:
        restore_location(self->rows, operand);
        break;
    case CFA_RESTORE_EXTENDED:
        restore_location(self->rows, (unsigned)read_register(self));
        break;
    case CFA_ADVANCE_LOC1:
        advance(self, cursor_unsigned(code, 1));
        break;
    case CFA_ADVANCE_LOC2:
        advance(self, cursor_unsigned(code, 2));
        break;
    case CFA_ADVANCE_LOC4:
        advance(self, cursor_unsigned(code, 4));
        break;
    case CFA_SET_LOC:
        self->location = cursor_pointer(code, self->fde->cie.pointer_encoding, self->module);
        break;
    case CFA_REMEMBER_STATE:
        remember_state(self);
        break;
    case CFA_RESTORE_STATE:
        restore_state(self);
        break;
    case CFA_DEF_CFA:
        set_cfa_register(self);
        row->cfa_offset = narrow(self, cursor_uleb(code));
        break;
    case CFA_DEF_CFA_SF:
        set_cfa_register(self);
        row->cfa_offset = scaled(self, cursor_sleb(code));
        break;
    case CFA_DEF_CFA_REGISTER:
        set_cfa_register(self);
        break;
    case CFA_DEF_CFA_OFFSET:
        row->cfa_offset = narrow(self, cursor_uleb(code));
        break;
    case CFA_DEF_CFA_OFFSET_SF:
        row->cfa_offset = scaled(self, cursor_sleb(code));
        break;
    case CFA_DEF_CFA_EXPRESSION:
        row->cfa_expression = skip_expression(self);
        row->cfa_is_expression = true;
        break;
    case CFA_GNU_ARGS_SIZE:
        cursor_uleb(code);
        break;
    case CFA_NEGATE_RA_STATE: /* every return address is stripped, signed or not */
    case CFA_NEGATE_RA_STATE_WITH_PC:
    case CFA_NOP:
        break;
    default:
        operand = (unsigned)read_register(self);
        set_location(row, operand, read_location(self, instruction));
        break;
    }
}

static bool run(struct interpreter *self, struct cursor code, uintptr_t address)
{
    self->code = code;
    while (cursor_left(&self->code) > 0 && self->location <= address)
        execute(self, cursor_u8(&self->code));
    return !self->code.failed;
}

const struct row *row_find(const struct unwind_module *module, const struct fde *fde, uintptr_t address,
                           struct unwind_scratch *scratch)
{
    struct rows *rows = (struct rows *)scratch->bytes;
    struct interpreter self = {.module = module, .fde = fde, .rows = rows, .location = fde->start};

    rows->current.cfa_is_expression = false;
    rows->current.cfa_register = UNWIND_REGISTER_COUNT;
    rows->current.cfa_offset = 0;
    rows->current.changed = 0;
    rows->initial.changed = 0;
    if (!run(&self, fde->cie.instructions, address))
        return NULL;

    rows->initial.changed = rows->current.changed;
    for (uint64_t left = rows->current.changed; left; left &= left - 1)
        rows->initial.locations[__builtin_ctzll(left)] = rows->current.locations[__builtin_ctzll(left)];
    return run(&self, fde->instructions, address) ? &rows->current : NULL;
}

uintptr_t *row_spare_words(struct unwind_scratch *scratch)
{
    return ((struct rows *)scratch->bytes)->spare_words;
}
