/* Decodes x86-64 and AArch64 instructions with Capstone, which is loaded when the first decoder is made. Either CPU can
 * be decoded on any machine. */
#pragma once

#include "base/error.h"
#include "symbols/bytes.h"

enum flow {
    FLOW_NEXT,   /* It goes on to the next instruction. */
    FLOW_BRANCH, /* It may jump. */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_TRAP,
};

/* What the address of a memory operand is counted from. */
enum operand_base {
    BASE_OTHER,
    BASE_NOTHING, /* The displacement is an address, to which an index may be added. */
    BASE_SP,
    BASE_FP,
};

struct instruction {
    uint64_t address;
    struct bytes bytes;
    enum flow flow;
    /* Whether the instruction names an address by its distance: where it jumps to, or where its operand lies. */
    bool has_target;
    bool is_indirect; /* A jump or a call takes its destination from a register or from memory. */
    bool is_padding;  /* Assemblers and linkers put such instructions between functions. */
    uint64_t target;
    /* On x86-64 with an operand relative to the PC, the offset of the four bytes of its distance. Otherwise 0. */
    uint8_t distance_at;
    enum operand_base base; /* These two are filled in only on x86-64. */
    int64_t displacement;
    const char *mnemonic, *operands; /* They last until the decoder's next use. The syntax on x86-64 is AT&T's. */
};

struct decoder;

/* `machine` is the field of the ELF header. A decoder serves one thread at a time. */
struct error *decoder_create(uint16_t machine, struct decoder **out);
void decoder_destroy(struct decoder *decoder);

/* Decodes the first instruction of `code`, which lies at `address`. Returns false if it is not one that Capstone knows.
 */
bool decoder_read(struct decoder *decoder, struct bytes code, uint64_t address, struct instruction *out);

/* Every AArch64 instruction has four bytes, and those that hold a distance are told by a few bits. This fills in the
 * flow and the target without Capstone. */
void decode_aarch64_flow(uint32_t word, struct instruction *instruction);
