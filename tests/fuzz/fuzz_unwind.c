/* Any bytes as CFI and as a stack: no walk may read out of bounds or hang, and a reduced rule must lead where the full
 * interpreter does. The bytes are tried as a whole section, and as the instructions of a sound FDE. */
#include <stdlib.h>
#include <string.h>

#include "unwind/unwind.h"

enum {
    CODE = 0x1000,
    CFI = 0x2000,
    STACK = 0x100000,
    MAX_STEPS = 8
};

static struct unwind_scratch scratch;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_rule(struct unwind_rule rule, const struct unwind_memory *memory, const struct unwind_regs *before,
                       const struct unwind_regs *after)
{
    if (rule.kind == UNWIND_RULE_COMPLEX)
        return;
    uintptr_t cfa = before->value[rule.kind == UNWIND_RULE_SP ? UNWIND_SP : UNWIND_FP] + (uintptr_t)rule.cfa_offset;
    uintptr_t pc;
    if (rule.kind == UNWIND_RULE_REALIGNED && !unwind_read(memory, cfa, &cfa))
        abort();
    if (rule.kind > UNWIND_RULE_REALIGNED || cfa != after->value[UNWIND_SP] ||
        !unwind_read(memory, cfa + (uintptr_t)rule.ra_offset, &pc) || unwind_strip_pointer(pc) != after->pc)
        abort();
}

static void walk(const struct unwind_module *module, const uint8_t *stack, size_t size)
{
    struct unwind_memory memory = {.low = STACK, .high = STACK + size, .shift = (intptr_t)stack - STACK};
    struct unwind_regs regs = {.pc = CODE + 0x80, .exact_pc = size % 2};
    for (unsigned reg = 0; reg < UNWIND_REGISTER_COUNT; reg += 1 + (reg == 2))
        unwind_regs_set(&regs, reg, STACK + 8 * (reg % 3));

    for (int steps = 0; steps < MAX_STEPS; steps++) {
        struct unwind_regs before = regs;
        struct unwind_rule rule = unwind_find_rule(module, unwind_frame_address(&regs), &scratch);
        if (unwind_step(module, &memory, &scratch, &regs) == UNWIND_STEPPED) {
            if (unwind_regs_has(&before, UNWIND_SP))
                check_rule(rule, &memory, &before, &regs);
        } else if (unwind_step_frame_pointer(&memory, &regs) != UNWIND_STEPPED) {
            return;
        }
    }
}

static struct unwind_module module_of(const uint8_t *cfi, size_t size)
{
    return (struct unwind_module){.eh_frame = CFI, .low = CFI, .high = CFI + size, .shift = (intptr_t)cfi - CFI};
}

static void walk_as_section(const uint8_t *data, size_t size)
{
    struct unwind_module module = module_of(data, size);
    walk(&module, data, size);
    void *index = malloc(size + 1);
    unwind_write_index(&module, CFI + size, index, size);
    free(index);
    module.eh_frame_hdr = CFI;
    unwind_find_eh_frame(&module);
    walk(&module, data, size);
}

static void walk_as_instructions(const uint8_t *data, size_t size)
{
    const uint8_t cie[] = {14, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, UNWIND_SP, 8, 0x90, 1};
    const struct {
        uint32_t size, back_to_cie;
        uint64_t start, code_size;
    } fde = {(uint32_t)(sizeof fde - 4 + size), sizeof cie + 4, CODE, 0x100};
    uint8_t *cfi = malloc(sizeof cie + sizeof fde + size);
    memcpy(mempcpy(mempcpy(cfi, cie, sizeof cie), &fde, sizeof fde), data, size);
    struct unwind_module module = module_of(cfi, sizeof cie + sizeof fde + size);
    walk(&module, data, size);
    free(cfi);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    walk_as_section(data, size);
    walk_as_instructions(data, size);
    return 0;
}
