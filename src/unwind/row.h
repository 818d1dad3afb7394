/* Runs an FDE's instructions up to an address. The result is a row of the CFI table: where the canonical frame address
 * (CFA) and the caller's registers are at that address. */
#pragma once

#include "unwind/fde.h"

enum location_kind {
    LOCATION_UNCHANGED,
    LOCATION_UNDEFINED,
    LOCATION_AT_OFFSET,     /* saved at CFA + operand */
    LOCATION_IS_OFFSET,     /* equal to CFA + operand */
    LOCATION_IN_REGISTER,   /* held by register `operand` */
    LOCATION_AT_EXPRESSION, /* saved at the result of row_expression(operand) */
    LOCATION_IS_EXPRESSION, /* equal to that result */
};

struct location {
    int32_t operand;
    enum location_kind kind;
};

struct row {
    bool cfa_is_expression;
    uint32_t cfa_register; /* UNWIND_REGISTER_COUNT if none was given, or one that is not tracked */
    int32_t cfa_offset;
    int32_t cfa_expression;
    uint64_t changed; /* bit N: locations[N] is set. The other entries are never cleared or read. */
    struct location locations[UNWIND_REGISTER_COUNT];
};

/* The row lives in `scratch` until that is next used. NULL if the instructions are bad. */
const struct row *row_find(const struct unwind_module *module, const struct fde *fde, uintptr_t address,
                           struct unwind_scratch *scratch);

/* Returns room in `scratch` for one value per register, which does not overlap the row. */
uintptr_t *row_spare_words(struct unwind_scratch *scratch);

static inline struct location row_location(const struct row *row, unsigned reg)
{
    return row->changed >> reg & 1 ? row->locations[reg] : (struct location){.kind = LOCATION_UNCHANGED};
}

/* To keep rows small, they name an expression by its distance from the FDE's instructions. */
static inline struct cursor row_expression(const struct unwind_module *module, const struct fde *fde, int32_t operand)
{
    struct cursor cursor = cursor_at(module, cursor_address(&fde->instructions, module) + (uintptr_t)operand);
    return cursor_block(&cursor);
}
