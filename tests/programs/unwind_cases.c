/* The unwinder on hand-built CFI and stacks. It uses no test library, so that it can be cross-built with src/unwind. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "unwind/unwind.h"

/* An imaginary process: one function, its CFI, and a stack whose word N holds WORD(N). */
#define CODE 0x400000
#define CODE_SIZE 0x20000
#define CFI 0x500000
#define INDEX (CFI + 512)
#define STACK 0x7000000
#define STACK_WORDS 32
#define SLOT(index) (STACK + 8 * (uintptr_t)(index))
#define WORD(index) (0x600000 + (uintptr_t)(index))

#define SP UNWIND_SP
#define FP UNWIND_FP
#define RA 16
#define OTHER 3

#define ADVANCE(bytes) (0x40 | (bytes))
#define SAVED(reg, words_below_cfa) (0x80 | (reg)), (words_below_cfa)
#define RESTORE(reg) (0xc0 | (reg))
#define UNDEFINED(reg) 0x07, (reg)
#define IN_REGISTER(reg, holder) 0x09, (reg), (holder)
#define REMEMBER 0x0a
#define RESTORE_STATE 0x0b
#define CFA(reg, offset) 0x0c, (reg), (offset)
#define CFA_REGISTER(reg) 0x0d, (reg)
#define CFA_OFFSET(offset) 0x0e, (offset)
#define BLOCK(...) sizeof((uint8_t[]){__VA_ARGS__}), __VA_ARGS__
#define CFA_EXPRESSION(...) 0x0f, BLOCK(__VA_ARGS__)
#define SAVED_AT(reg, ...) 0x10, (reg), BLOCK(__VA_ARGS__)
#define VALUE_OF(reg, ...) 0x16, (reg), BLOCK(__VA_ARGS__)
#define LIT(value) (0x30 + (value))
#define BREG(reg, offset) 0x92, (reg), ((offset)&0x7f)
#define DEREF 0x06

#define DESCRIBE(augmentation, ...) describe(augmentation, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define CHECK(claim) ((claim) ? (void)checks++ : (void)(failures++, printf("line %d: %s\n", __LINE__, #claim)))

static _Alignas(8) uint8_t cfi[1024];
static size_t cfi_size;
static uintptr_t stack[STACK_WORDS];
static struct unwind_module module;
static struct unwind_memory memory;
static struct unwind_regs regs;
static struct unwind_scratch scratch;
static int checks, failures;

static void put(const void *bytes, size_t size)
{
    memcpy(cfi + cfi_size, bytes, size);
    cfi_size += size;
}

static void put_u32(size_t value)
{
    put(&(uint32_t){(uint32_t)value}, 4);
}

static void put_fde(uintptr_t start, size_t size, const uint8_t *instructions, size_t count)
{
    put_u32(13 + count);
    put_u32(cfi_size);
    put_u32(start - (CFI + cfi_size));
    put_u32(size);
    put("", 1);
    put(instructions, count);
}

/* On entry to the function, the return address is on top of the stack. */
static void describe(const char *augmentation, const uint8_t *instructions, size_t count)
{
    const uint8_t common[] = {1, 0x78, RA, 1, 0x1b, CFA(SP, 8), SAVED(RA, 1)};
    memset(cfi, 0, sizeof cfi);
    cfi_size = 0;
    put_u32(6 + strlen(augmentation) + sizeof common);
    put("\0\0\0\0\1", 5);
    put(augmentation, strlen(augmentation) + 1);
    put(common, sizeof common);
    put_fde(CODE, CODE_SIZE, instructions, count);
    module = (struct unwind_module){.eh_frame = CFI, .low = CFI, .high = CFI + cfi_size, .shift = (intptr_t)cfi - CFI};
    memory = (struct unwind_memory){.low = STACK, .high = SLOT(STACK_WORDS), .shift = (intptr_t)stack - STACK};
    for (int i = 0; i < STACK_WORDS; i++)
        stack[i] = WORD(i);
}

static void interrupt_at(uintptr_t offset)
{
    regs = (struct unwind_regs){.pc = CODE + offset, .exact_pc = true};
    unwind_regs_set(&regs, SP, SLOT(0));
    unwind_regs_set(&regs, FP, SLOT(10));
}

static enum unwind_result step(void)
{
    return unwind_step(&module, &memory, &scratch, &regs);
}

static enum unwind_result step_at(uintptr_t offset)
{
    interrupt_at(offset);
    return step();
}

static bool returns_by_slot(uintptr_t offset, int slot)
{
    return step_at(offset) == UNWIND_STEPPED && regs.pc == WORD(slot) && regs.value[SP] == SLOT(slot + 1);
}

static struct unwind_rule rule_at(uintptr_t offset)
{
    return unwind_find_rule(&module, CODE + offset, &scratch);
}

static void test_prologue_and_epilogue(void)
{
    DESCRIBE("zR", ADVANCE(1), CFA_OFFSET(16), SAVED(FP, 2), ADVANCE(3), CFA_REGISTER(FP), ADVANCE(10), REMEMBER,
             CFA(SP, 8), RESTORE(FP), ADVANCE(1), RESTORE_STATE);
    CHECK(returns_by_slot(0, 0) && regs.value[FP] == SLOT(10) && !regs.exact_pc);
    CHECK(returns_by_slot(1, 1) && regs.value[FP] == WORD(0));
    CHECK(returns_by_slot(4, 11) && regs.value[FP] == WORD(10));
    CHECK(returns_by_slot(14, 0) && regs.value[FP] == SLOT(10));
    CHECK(returns_by_slot(15, 11));
    CHECK(rule_at(0).kind == UNWIND_RULE_SP && rule_at(0).cfa_offset == 8 && rule_at(0).fp_offset == 0);
    CHECK(rule_at(15).kind == UNWIND_RULE_FP && rule_at(15).ra_offset == -8 && rule_at(15).fp_offset == -16);

    interrupt_at(4);
    regs.known = 1ULL << SP;
    CHECK(step() == UNWIND_NEEDS_REGISTER && regs.pc == CODE + 4);
}

static void test_bounds_of_a_function(void)
{
    DESCRIBE("zR", 0);
    CHECK(step_at(-1) == UNWIND_NO_CFI && step_at(CODE_SIZE) == UNWIND_NO_CFI);
    CHECK(rule_at(CODE_SIZE).kind == UNWIND_RULE_MISSING);
    regs.exact_pc = false; /* the function ends with a call */
    CHECK(step() == UNWIND_STEPPED);
}

static void test_long_forms(void)
{
    DESCRIBE("zRB", 0x2d, 0x2e, 16, 0x02, 200, 0x13, 0x7e, 0x03, 0, 1, 0x12, SP, 0x7d, 0x04, 0, 0, 1, 0, 0x11, OTHER,
             0x7f, 0x14, FP, 1, 0x05, 72, 1);
    CHECK(returns_by_slot(199, 0) && returns_by_slot(200, 1) && returns_by_slot(456, 2));
    CHECK(returns_by_slot(456 + 0x10000, 2) && regs.value[OTHER] == WORD(4) && regs.value[FP] == SLOT(2));
    CHECK(rule_at(456).kind == UNWIND_RULE_SP && rule_at(456 + 0x10000).kind == UNWIND_RULE_COMPLEX);
}

static void test_ends_of_a_stack(void)
{
    DESCRIBE("zR", ADVANCE(1), UNDEFINED(RA));
    CHECK(step_at(1) == UNWIND_WHOLE && rule_at(1).kind == UNWIND_RULE_OUTERMOST);
    stack[0] = 0;
    CHECK(step_at(0) == UNWIND_WHOLE);
}

static void test_return_address_in_a_register(void)
{
    DESCRIBE("zR", CFA_OFFSET(0), IN_REGISTER(RA, OTHER));
    CHECK(step_at(0) == UNWIND_NEEDS_REGISTER && rule_at(0).kind == UNWIND_RULE_COMPLEX);
    unwind_regs_set(&regs, OTHER, CODE + 8);
    CHECK(step() == UNWIND_STEPPED && regs.pc == CODE + 8 && regs.value[SP] == SLOT(0));
    CHECK(step() == UNWIND_FAILED); /* it would go round for ever */
}

static void test_registers_are_restored_together(void)
{
    DESCRIBE("zR", IN_REGISTER(OTHER, FP), IN_REGISTER(FP, OTHER));
    interrupt_at(0);
    unwind_regs_set(&regs, OTHER, 77);
    CHECK(step() == UNWIND_STEPPED && regs.value[FP] == 77 && regs.value[OTHER] == SLOT(10));
}

static void test_slots_outside_the_stack(void)
{
    DESCRIBE("zR", SAVED(FP, 100), ADVANCE(1), SAVED(FP, 2), ADVANCE(1), CFA_OFFSET(0x88), 2);
    CHECK(returns_by_slot(0, 0) && !unwind_regs_has(&regs, FP));
    CHECK(returns_by_slot(1, 0) && unwind_regs_has(&regs, FP) == (UNWIND_RED_ZONE > 0)); /* already popped */
    CHECK(step_at(2) == UNWIND_FAILED && regs.pc == CODE + 2);
    memory.high = SLOT(1) - 1;
    CHECK(step_at(0) == UNWIND_FAILED);
}

static void test_plt_and_realigned_frames(void)
{
    DESCRIBE("zR", CFA_EXPRESSION(BREG(SP, 8), BREG(UNWIND_PC, 0), LIT(15), 0x1a, LIT(11), 0x2a, LIT(3), 0x24, 0x22));
    CHECK(returns_by_slot(0x16, 0) && returns_by_slot(0x1b, 1) && rule_at(0).kind == UNWIND_RULE_COMPLEX);

    DESCRIBE("zR", CFA_EXPRESSION(BREG(FP, -8), DEREF), SAVED_AT(FP, BREG(FP, 0)));
    stack[9] = SLOT(20);
    CHECK(returns_by_slot(0, 19) && regs.value[FP] == WORD(10));
}

static void test_signal_frame_may_change_stacks(void)
{
    DESCRIBE("zRS", CFA_EXPRESSION(BREG(SP, 16), DEREF), SAVED_AT(RA, BREG(SP, 24)));
    stack[2] = 0x1000;
    CHECK(step_at(0) == UNWIND_STEPPED && regs.exact_pc && regs.pc == WORD(3) && regs.value[SP] == 0x1000);
    DESCRIBE("zR", CFA_EXPRESSION(BREG(SP, 16), DEREF), SAVED_AT(RA, BREG(SP, 24)));
    stack[2] = 0x1000;
    CHECK(step_at(0) == UNWIND_FAILED);
}

#define EVALUATES(...) (DESCRIBE("zR", VALUE_OF(OTHER, __VA_ARGS__)), step_at(0), unwind_regs_has(&regs, OTHER))
#define GIVES(expected, ...) (EVALUATES(__VA_ARGS__) && regs.value[OTHER] == (uintptr_t)(expected))

static void test_expressions(void)
{
    CHECK(GIVES(SLOT(1) + 5, 0x23, 5));                                  /* the CFA is there at the start */
    CHECK(GIVES(-3, 0x09, 0xf9, LIT(2), 0x1b));                          /* -7 / 2 */
    CHECK(GIVES(-4, 0x11, 0x79, LIT(1), 0x26));                          /* -7 >> 1 */
    CHECK(GIVES(1, 0x0b, 0xff, 0xff, LIT(0), 0x2d));                     /* -1 < 0 */
    CHECK(GIVES(5, LIT(1), LIT(2), LIT(4), 0x17, 0x1c, 0x1c));           /* rot: 4 - (1 - 2) */
    CHECK(GIVES(7, LIT(2), LIT(9), 0x16, 0x1c));                         /* swap */
    CHECK(GIVES(1, BREG(SP, 8), 0x94, 1));                               /* one byte */
    CHECK(GIVES(0, LIT(5), LIT(1), 0x1c, 0x12, 0x28, 0xfa, 0xff));       /* counts down */
    CHECK(GIVES(0, LIT(1), 0x08, 64, 0x24));                             /* a shift by the whole word */
    CHECK(GIVES(INT64_MIN, LIT(1), 0x08, 63, 0x24, LIT(1), 0x1f, 0x1b)); /* traps as a machine division */
    CHECK(!EVALUATES(LIT(1), LIT(0), 0x1b));
    CHECK(!EVALUATES(0x2f, 0xfd, 0xff));       /* jumps to itself */
    CHECK(!EVALUATES(0x2f, 0x00, 0x80));       /* jumps out */
    CHECK(!EVALUATES(0x12, 0x2f, 0xfc, 0xff)); /* overflows the stack */
    CHECK(!EVALUATES(0x13, 0x13));
    CHECK(!EVALUATES(LIT(8), DEREF));
}

static void test_bad_cfi(void)
{
    DESCRIBE("zR", RESTORE_STATE);
    CHECK(step_at(0) == UNWIND_FAILED);
    DESCRIBE("zR", 0x3f, 0);
    CHECK(step_at(0) == UNWIND_FAILED);
    DESCRIBE("zR", CFA(100, 8));
    CHECK(step_at(0) == UNWIND_FAILED);
    DESCRIBE("zR", 0x0f, 50);
    CHECK(step_at(0) == UNWIND_FAILED);
    DESCRIBE("zRX", 0);
    CHECK(step_at(0) == UNWIND_NO_CFI);

    uint8_t nested[100];
    memset(nested, REMEMBER, sizeof nested);
    describe("zR", nested, sizeof nested);
    CHECK(step_at(0) == UNWIND_FAILED);

    bool stepped = false;
    for (DESCRIBE("zR", CFA_OFFSET(16)); --module.high > CFI;)
        stepped |= step_at(0) == UNWIND_STEPPED;
    CHECK(!stepped);
}

static void test_index_finds_every_function(void)
{
    DESCRIBE("zR", 0);
    for (uint8_t i = 0; i < 13; i++) {
        uint8_t place = i * 5 % 13;
        put_fde(CODE + CODE_SIZE + 32 * place, 16, (uint8_t[]){CFA_OFFSET(8 * place + 8)}, 2);
    }
    module.high = CFI + sizeof cfi;
    CHECK(unwind_write_index(&module, INDEX, cfi + INDEX - CFI, 100) == 0);
    CHECK(unwind_write_index(&module, INDEX, cfi + INDEX - CFI, cfi_size) == 12 + 8 * 14);
    module.eh_frame_hdr = INDEX;
    module.eh_frame = 0;
    CHECK(unwind_find_eh_frame(&module) == CFI && step_at(-1) == UNWIND_NO_CFI);
    for (int place = 0; place < 13; place++) {
        uintptr_t start = CODE_SIZE + 32 * place;
        CHECK(returns_by_slot(start, place) && returns_by_slot(start + 15, place));
        CHECK(step_at(start + 16) == UNWIND_NO_CFI);
    }
}

static void test_frame_pointers(void)
{
    DESCRIBE("zR", CFA_OFFSET(16), SAVED(FP, 2));
    stack[10] = SLOT(12);
    stack[11] = CODE + 8;
    interrupt_at(0);
    CHECK(unwind_step_frame_pointer(&memory, &regs) == UNWIND_STEPPED && regs.pc == CODE + 8 && !regs.exact_pc);
    CHECK(step() == UNWIND_STEPPED && regs.pc == WORD(13) && regs.value[SP] == SLOT(14));

    stack[20] = SLOT(20);
    const uintptr_t junk[] = {0, 1, SLOT(10) + 4, SLOT(-2), SLOT(STACK_WORDS - 1), SLOT(20), -(uintptr_t)8};
    for (size_t i = 0; i < sizeof junk / sizeof *junk; i++) {
        interrupt_at(0);
        regs.value[FP] = junk[i];
        CHECK(unwind_step_frame_pointer(&memory, &regs) == UNWIND_FAILED);
    }
}

int main(void)
{
    test_prologue_and_epilogue();
    test_bounds_of_a_function();
    test_long_forms();
    test_ends_of_a_stack();
    test_return_address_in_a_register();
    test_registers_are_restored_together();
    test_slots_outside_the_stack();
    test_plt_and_realigned_frames();
    test_signal_frame_may_change_stacks();
    test_expressions();
    test_bad_cfi();
    test_index_finds_every_function();
    test_frame_pointers();
    printf("%d passed, %d failed\n", checks, failures);
    return failures != 0;
}
