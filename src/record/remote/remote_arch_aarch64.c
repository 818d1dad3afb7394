#include "record/remote/remote_arch.h"

#include <asm/perf_regs.h>
#include <string.h>

enum {
    INSTRUCTION_SIZE = 4
};

const uint8_t arch_syscall_registers[SYSCALL_ARGUMENT_COUNT] = {0, 1, 2, 3, 4, 5};

const uint64_t arch_perf_register_mask = (1ULL << (PERF_REG_ARM64_PC + 1)) - 1;

void arch_regs_from_perf(const uint64_t *words, struct unwind_regs *regs)
{
    *regs = (struct unwind_regs){.pc = words[PERF_REG_ARM64_PC], .exact_pc = true};
    for (unsigned reg = 0; reg < UNWIND_REGISTER_COUNT; reg++)
        unwind_regs_set(regs, reg, words[reg]);
}

static uint32_t instruction_at(const uint8_t *bytes)
{
    uint32_t instruction;
    memcpy(&instruction, bytes, sizeof instruction);
    return instruction;
}

/* Of B and BL. */
static uint64_t branch_target(uint32_t instruction, uint64_t address)
{
    return address + (uint64_t)((int32_t)(instruction << 6) >> 4);
}

enum call_kind arch_decode_call(const uint8_t before[CALL_WINDOW], uint64_t return_address, uint64_t *target)
{
    uint32_t instruction = instruction_at(before + CALL_WINDOW - INSTRUCTION_SIZE);
    if ((instruction & 0xfc000000) == 0x94000000) {
        *target = branch_target(instruction, return_address - INSTRUCTION_SIZE);
        return CALL_DIRECT;
    }
    return (instruction & 0xfefff000) == 0xd63f0000 ? CALL_INDIRECT : CALL_NONE; /* BLR, signed or not */
}

bool arch_may_jump_to(const uint8_t *code, size_t size, uint64_t address, struct unwind_function function)
{
    for (size_t i = 0; i + INSTRUCTION_SIZE <= size; i += INSTRUCTION_SIZE) {
        uint32_t instruction = instruction_at(code + i);
        bool is_through_scratch = (instruction & 0xffffffdf) == 0xd61f0200; /* BR x16 or x17 */
        bool is_branch = (instruction & 0xfc000000) == 0x14000000;
        if (is_through_scratch ||
            (is_branch && branch_target(instruction, address + i) - function.start < function.size))
            return true;
    }
    return false;
}

/* "sub sp, sp, xN", or "mov sp, xN" from any but x29. */
static bool moves_sp_freely(const uint8_t *code, size_t size)
{
    for (size_t i = 0; i + INSTRUCTION_SIZE <= size; i += INSTRUCTION_SIZE) {
        uint32_t instruction = instruction_at(code + i);
        if ((instruction & 0xffe003ff) == 0xcb2003ff ||
            ((instruction & 0xfffffc1f) == 0x9100001f && instruction != 0x910003bf))
            return true;
    }
    return false;
}

bool arch_frame_size(const uint8_t *code, size_t size, uint64_t *frame_size)
{
    if (moves_sp_freely(code, size))
        return false;
    for (size_t i = 0; i + INSTRUCTION_SIZE <= size; i += INSTRUCTION_SIZE) {
        uint32_t instruction = instruction_at(code + i);
        if ((instruction & 0xffc003ff) != 0x910003fd) /* add x29, sp, #N */
            continue;
        *frame_size = instruction >> 10 & 0xfff;
        uint32_t next = i + 2 * INSTRUCTION_SIZE <= size ? instruction_at(code + i + INSTRUCTION_SIZE) : 0;
        if ((next & 0xffc003ff) == 0xd10003ff) /* sub sp, sp, #N */
            *frame_size += next >> 10 & 0xfff;
        return true;
    }
    return false;
}
