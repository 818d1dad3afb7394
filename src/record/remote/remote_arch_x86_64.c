#include "record/remote/remote_arch.h"

#include <asm/perf_regs.h>
#include <string.h>

enum {
    PROLOGUE_WINDOW = 96, /* compilers mix other instructions into a prologue */
    SEGMENT_REGISTERS = PERF_REG_X86_R8 - PERF_REG_X86_FLAGS,
};

const uint8_t arch_syscall_registers[SYSCALL_ARGUMENT_COUNT] = {5, 4, 1, 10, 8, 9};

/* AX to IP, and R8 to R15. */
const uint64_t arch_perf_register_mask = ((1ULL << PERF_REG_X86_FLAGS) - 1) | 0xffULL << PERF_REG_X86_R8;

void arch_regs_from_perf(const uint64_t *words, struct unwind_regs *regs)
{
    static const uint8_t first_eight[] = {PERF_REG_X86_AX, PERF_REG_X86_DX, PERF_REG_X86_CX, PERF_REG_X86_BX,
                                          PERF_REG_X86_SI, PERF_REG_X86_DI, PERF_REG_X86_BP, PERF_REG_X86_SP};
    *regs = (struct unwind_regs){.pc = words[PERF_REG_X86_IP], .exact_pc = true};
    for (unsigned i = 0; i < sizeof first_eight; i++) {
        unwind_regs_set(regs, i, words[first_eight[i]]);
        unwind_regs_set(regs, sizeof first_eight + i, words[PERF_REG_X86_R8 - SEGMENT_REGISTERS + i]);
    }
}

static uint64_t signed_32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return (uint64_t)value;
}

/* The length of "call *OPERAND" from its opcode on, given the two bytes that follow that; 0 for another instruction. */
static unsigned indirect_call_length(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    if ((modrm >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    bool has_sib = base == 4;
    bool is_absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;
    return 2 + has_sib + (mode == 1) + (mode == 2 || is_absolute ? 4 : 0);
}

enum call_kind arch_decode_call(const uint8_t before[CALL_WINDOW], uint64_t return_address, uint64_t *target)
{
    const uint8_t *end = before + CALL_WINDOW;
    if (end[-5] == 0xe8) {
        *target = return_address + signed_32(end - 4);
        return CALL_DIRECT;
    }
    for (unsigned length = 2; length < CALL_WINDOW; length++) {
        const uint8_t *start = end - length;
        if (start[0] == 0xff && indirect_call_length(start[1], length > 2 ? start[2] : 0) == length)
            return CALL_INDIRECT;
    }
    return CALL_NONE;
}

bool arch_may_jump_to(const uint8_t *code, size_t size, uint64_t address, struct unwind_function function)
{
    for (size_t i = 0; i + 2 <= size; i++) {
        const uint8_t *at = code + i;
        uint64_t from_function = address + i - function.start;
        bool is_through_slot = at[0] == 0xff && at[1] == 0x25;
        bool is_short = at[0] == 0xeb && from_function + 2 + (uint64_t)(int8_t)at[1] == 0;
        bool is_long = at[0] == 0xe9 || (i > 0 && at[-1] == 0x0f && (at[0] & 0xf0) == 0x80);
        if (is_through_slot || is_short ||
            (is_long && i + 5 <= size && from_function + 5 + signed_32(at + 1) < function.size))
            return true;
    }
    return false;
}

/* "sub %REG,%rsp", "mov %REG,%rsp" from any but rbp, or "and $-N,%rsp". */
static bool moves_sp_freely(const uint8_t *code, size_t size)
{
    for (size_t i = 0; i + 3 <= size; i++) {
        const uint8_t *at = code + i;
        if (at[0] != 0x48 && at[0] != 0x4c)
            continue;
        bool is_into_sp = (at[2] & 0xc7) == 0xc4 && !(at[0] == 0x48 && at[2] == 0xec);
        if (((at[1] == 0x29 || at[1] == 0x89) && is_into_sp) || ((at[1] & 0xfd) == 0x81 && at[2] == 0xe4))
            return true;
    }
    return false;
}

/* After "mov %rsp,%rbp" come pushes of rbx and r12 to r15, in falling order, and then at most one "sub $N,%rsp". */
bool arch_frame_size(const uint8_t *code, size_t size, uint64_t *frame_size)
{
    const uint8_t *end = code + (size < PROLOGUE_WINDOW ? size : PROLOGUE_WINDOW);
    const uint8_t *at = memmem(code, (size_t)(end - code), "\x48\x89\xe5", 3);
    if (!at || moves_sp_freely(code, size))
        return false;
    *frame_size = 0;
    uint8_t last_push = 0x58;
    for (at += 3; end - at >= 7; at++) {
        if (memcmp(at, "\x48\x83\xec", 3) == 0 || memcmp(at, "\x48\x81\xec", 3) == 0) {
            *frame_size += at[1] == 0x83 ? at[3] : signed_32(at + 3);
            break;
        }
        if (memcmp(at, "\x48\x83\xc4\x80", 4) == 0) { /* add $-128,%rsp */
            *frame_size += 128;
            break;
        }
        uint8_t push = at[0] == 0x41 && at[1] >= 0x54 ? at[1] : at[0] == 0x53 || at[0] == 0x50 ? at[0] : last_push;
        if (push < last_push) { /* clang pushes rax in place of "sub $8" */
            *frame_size += 8;
            last_push = push;
        }
    }
    return true;
}
