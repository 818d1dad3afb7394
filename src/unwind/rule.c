/* Reduces a row of CFI to the small rule that fast walks cache. */
#include "unwind/expression.h"
#include "unwind/row.h"

#define CFA_OFFSET_LIMIT (1 << 27)

static bool is_near_slot(struct location location)
{
    return location.kind == LOCATION_AT_OFFSET && location.operand != 0 &&
           location.operand == (int16_t)location.operand;
}

static bool has_simple_cfa(const struct row *row)
{
    return !row->cfa_is_expression && (row->cfa_register == UNWIND_SP || row->cfa_register == UNWIND_FP) &&
           row->cfa_offset > 0 && row->cfa_offset < CFA_OFFSET_LIMIT &&
           row_location(row, UNWIND_SP).kind == LOCATION_UNCHANGED;
}

/* GCC realigns the stack of a function with wide vectors, and saves the CFA below the frame pointer. Returns the offset
 * of that slot, or 0 if the row is of another kind. */
static int32_t realigned_cfa_offset(const struct unwind_module *module, const struct fde *fde, const struct row *row)
{
    struct location fp = row_location(row, UNWIND_FP);
    if (!row->cfa_is_expression || fp.kind != LOCATION_AT_EXPRESSION ||
        row_location(row, UNWIND_SP).kind != LOCATION_UNCHANGED)
        return 0;
    int64_t offset, fp_offset;
    bool is_usual = expression_is_near_fp(row_expression(module, fde, row->cfa_expression), true, &offset) &&
                    expression_is_near_fp(row_expression(module, fde, fp.operand), false, &fp_offset) && !fp_offset;
    return is_usual && offset < 0 && offset > -CFA_OFFSET_LIMIT ? (int32_t)offset : 0;
}

struct unwind_rule unwind_find_rule(const struct unwind_module *module, uintptr_t address,
                                    struct unwind_scratch *scratch)
{
    struct fde fde;
    if (!fde_find(module, address, &fde))
        return (struct unwind_rule){.kind = UNWIND_RULE_MISSING};
    const struct row *row = row_find(module, &fde, address, scratch);
    if (!row)
        return (struct unwind_rule){.kind = UNWIND_RULE_COMPLEX}; /* unwind_step() reports the failure */

    struct location ra = row_location(row, fde.cie.return_column);
    struct location fp = row_location(row, UNWIND_FP);
    if (ra.kind == LOCATION_UNDEFINED)
        return (struct unwind_rule){.kind = UNWIND_RULE_OUTERMOST};
    int32_t realigned = fde.cie.signal_frame || !is_near_slot(ra) ? 0 : realigned_cfa_offset(module, &fde, row);
    if (realigned)
        return (struct unwind_rule){
            .kind = UNWIND_RULE_REALIGNED, .cfa_offset = realigned, .ra_offset = (int16_t)ra.operand};
    if (fde.cie.signal_frame || !has_simple_cfa(row) || !is_near_slot(ra) ||
        (fp.kind != LOCATION_UNCHANGED && !is_near_slot(fp)))
        return (struct unwind_rule){.kind = UNWIND_RULE_COMPLEX};
    return (struct unwind_rule){
        .kind = row->cfa_register == UNWIND_SP ? UNWIND_RULE_SP : UNWIND_RULE_FP,
        .cfa_offset = row->cfa_offset,
        .ra_offset = (int16_t)ra.operand,
        .fp_offset = (int16_t)fp.operand,
    };
}
