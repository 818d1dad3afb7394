/* How one function is to be patched. The tool side works this out with a disassembler, and the runtime carries it out.
 *
 * The function's first instructions are replaced by a jump to a hook. A trampoline holds their equivalent, followed by
 * a jump to the rest of the function, so calling the trampoline is like calling the function as it was. Addresses are
 * ELF virtual addresses, so one plan serves every load of a file. */
#pragma once

#include <stdint.h>

enum {
    REGION_PATCH_BYTES = 24,
    REGION_TRAMPOLINE_SIZE = 64,
    REGION_PATCH_FIXUPS = 4,
    REGION_PATCH_PLACES = 8,
};

enum region_fixup_kind {
    REGION_FIXUP_ABSOLUTE,    /* Eight bytes hold the address. */
    REGION_FIXUP_RELATIVE_32, /* On x86-64, four bytes hold the distance from the end of the instruction. */
    REGION_FIXUP_BRANCH_26,   /* On AArch64, a whole `b` instruction leads to the address. */
};

/* A field of the trampoline that can be filled only when its address and the module's are known. */
struct region_fixup {
    uint64_t target;
    uint8_t kind;
    uint8_t at, instruction_end; /* These are offsets into the trampoline. */
};

/* From this offset of the trampoline on, the stack and the registers are as they would be at that offset of the
 * function. That is how a stack is unwound from a trampoline, which has no unwind table of its own. */
struct region_place {
    uint8_t in_trampoline, in_function;
};

enum region_patch_flags {
    /* A moved call pushes its old return address and jumps, so that exceptions and backtraces pass through it. A shadow
     * stack would refuse the return. */
    REGION_PATCH_PUSHES_RETURN = 1,
    /* The module uses AArch64's branch target identification, and its pages must keep that protection. */
    REGION_PATCH_IS_GUARDED = 2,
    /* The first instruction is one that an indirect call must land on, but it cannot stay. A `bti c` takes its place.
     */
    REGION_PATCH_NEEDS_LANDING_PAD = 4,
};

struct region_patch {
    uint64_t function;
    uint8_t kept;  /* This many bytes stay at the start: an endbr64 or a bti. */
    uint8_t moved; /* This many after those are replaced. */
    uint8_t flags;
    uint8_t fixup_count, place_count;
    uint8_t original[REGION_PATCH_BYTES]; /* The kept and the moved bytes. The patch is void if memory has others. */
    uint8_t trampoline[REGION_TRAMPOLINE_SIZE];
    struct region_place places[REGION_PATCH_PLACES];
    struct region_fixup fixups[REGION_PATCH_FIXUPS];
};
