/* Moves a function's first instructions into a trampoline. plan.c uses this, with one file for each CPU. */
#pragma once

#include "patch/code.h"
#include "region/patch.h"

/* A trampoline that is being written. */
struct relocation {
    struct code *code;
    struct code_range function;
    struct region_patch *patch;
    size_t size;
};

/* These fill in the patch, except for its original bytes. They return NULL, or the reason why they cannot. */
const char *relocate_x86(struct relocation *relocation);
const char *relocate_arm64(struct relocation *relocation);

#define REFUSAL_TOO_SHORT "it is too short"
#define REFUSAL_UNDECODABLE "its first instructions cannot be decoded"
#define REFUSAL_UNMOVABLE "one of its first instructions cannot be moved"
#define REFUSAL_JUMP_INSIDE "a jump leads into its first bytes"

/* No instruction sequence that is moved can exceed the limits of a patch, so these do not check them. */

static inline void relocation_emit(struct relocation *relocation, const void *bytes, size_t size)
{
    memcpy(relocation->patch->trampoline + relocation->size, bytes, size);
    relocation->size += size;
}

/* What is emitted next runs in the state that the function has at this address. */
static inline void relocation_mark_place(struct relocation *relocation, uint64_t address)
{
    struct region_patch *patch = relocation->patch;
    patch->places[patch->place_count++] =
        (struct region_place){(uint8_t)relocation->size, (uint8_t)(address - patch->function)};
}

/* For a field of the instruction that was emitted last, which starts this many bytes before its end. */
static inline void relocation_add_fixup(struct relocation *relocation, enum region_fixup_kind kind, size_t before_end,
                                        uint64_t target)
{
    struct region_patch *patch = relocation->patch;
    patch->fixups[patch->fixup_count++] =
        (struct region_fixup){target, kind, (uint8_t)(relocation->size - before_end), (uint8_t)relocation->size};
}

static inline void relocation_emit_address(struct relocation *relocation, uint64_t address)
{
    relocation_emit(relocation, &(uint64_t){0}, sizeof address);
    relocation_add_fixup(relocation, REGION_FIXUP_ABSOLUTE, sizeof address, address);
}
