#include "patch/plan.h"

#include "patch/relocate.h"

enum {
    MOST_FUNCTIONS_FOLLOWED = 256
};

static uint64_t replaced_end(const struct function_plan *plan)
{
    return plan->address + plan->patch.kept + plan->patch.moved;
}

static const char *relocate(struct code *code, struct function_plan *plan)
{
    struct relocation relocation = {.code = code, .patch = &plan->patch};
    if (!code_find_function(code, plan->address, &relocation.function))
        return "its size is not known";
    if (relocation.function.start != plan->address)
        return "it lies inside another function";
    const char *refusal = code->file->machine == EM_X86_64 ? relocate_x86(&relocation) : relocate_arm64(&relocation);
    if (refusal)
        return refusal;
    for (uint64_t address = plan->address + 1; address < replaced_end(plan); address++) {
        const struct symbol *symbol = symtab_find(&code->symtab, address);
        if (symbol && symbol->address == address)
            return "another function starts in its first bytes";
    }
    bytes_copy(code_bytes(code, plan->address), 0, plan->patch.original, replaced_end(plan) - plan->address);
    return NULL;
}

struct branch_check {
    struct code *code;
    struct function_plan *plans;
    struct map plan_at; /* From each address among the first bytes to the index of its plan. */
};

/* A call or a jump from elsewhere to the first byte needs no confirming, since a false one only errs on the safe side.
 * A jump to the byte after a kept instruction would enter the hook in the middle of a call, so it is refused too. */
static void check_branch(void *context, uint64_t from, uint64_t to)
{
    struct branch_check *check = context;
    uint64_t index;
    if (!map_get(&check->plan_at, to, &index))
        return;
    struct function_plan *plan = &check->plans[index];
    struct code_range function;
    struct instruction instruction;
    if (to != plan->address) {
        if (!plan->refusal && code_confirm_branch(check->code, from, to))
            plan->refusal = REFUSAL_JUMP_INSIDE;
    } else if (code_find_function(check->code, from, &function) && function.start == to &&
               code_decode(check->code, from, &instruction) && instruction.flow != FLOW_CALL) {
        plan->loops_to_start |= code_confirm_branch(check->code, from, to);
    } else {
        plan->has_direct_callers = true;
    }
}

void plan_functions(struct code *code, struct function_plan *plans, size_t count)
{
    struct branch_check check = {code, plans, {0}};
    struct code_range all = {UINT64_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        struct function_plan *plan = &plans[i];
        *plan = (struct function_plan){.address = plan->address, .patch.function = plan->address};
        plan->refusal = relocate(code, plan);
        for (uint64_t address = plan->address; !plan->refusal && address < replaced_end(plan); address++) {
            map_put(&check.plan_at, address, i);
            all = (struct code_range){MIN(all.start, address), MAX(all.end, address + 1)};
        }
    }
    if (all.end)
        code_scan_branches(code, all, check_branch, &check);
    map_deinit(&check.plan_at);
}

/* Once a function leads to code that its compiler did not know, its callers must assume the worst of it. */
bool plan_allows_plain_hook(struct code *code, const struct function_plan *plan)
{
    if (!plan->has_direct_callers)
        return true;
    CLEANUP(vec_deinit) address_vec reached = {0};
    CLEANUP(map_deinit) struct map followed = {0};
    VEC_PUSH(&reached, plan->address);
    for (size_t i = 0; i < reached.count && followed.count < MOST_FUNCTIONS_FOLLOWED; i++) {
        struct code_range function;
        bool is_new = false;
        if (code_find_function(code, reached.items[i], &function))
            map_slot(&followed, function.start, &is_new);
        if (is_new && code_add_callees(code, function, &reached))
            return true;
    }
    return false;
}
