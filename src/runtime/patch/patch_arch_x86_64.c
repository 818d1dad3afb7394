#include "runtime/patch/patch_arch.h"

#include <string.h>

const uintptr_t patch_arch_reach = INT32_MAX;

static uint8_t *append(uint8_t *code, const void *bytes, size_t size)
{
    return (uint8_t *)memcpy(code, bytes, size) + size;
}

void patch_arch_write_stub(uint8_t stub[PATCH_STUB_SIZE], const struct patch_hook *hook)
{
    static const uint8_t load_r9[] = {0x49, 0xb9};
    static const uint8_t save_and_load_r11[] = {0x4c, 0x89, 0x5c, 0x24, 0xf8, 0x49, 0xbb};
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    uint8_t *code = hook->passing == PATCH_IN_SIXTH_ARGUMENT
                        ? append(stub, load_r9, sizeof load_r9)
                        : append(stub, save_and_load_r11, sizeof save_and_load_r11);
    code = append(code, &hook->context, sizeof hook->context);
    code = append(code, jump_through_next_word, sizeof jump_through_next_word);
    append(code, &hook->function, sizeof hook->function);
}

bool patch_arch_fix(uint8_t *trampoline, const struct region_fixup *fixup, uintptr_t target)
{
    intptr_t distance = (intptr_t)(target - (uintptr_t)trampoline - fixup->instruction_end);
    append(trampoline + fixup->at, &distance, sizeof(int32_t));
    return distance == (int32_t)distance;
}

void patch_arch_write_jump(uint8_t *site, const struct region_patch *patch, uintptr_t stub)
{
    (void)patch;
    struct __attribute__((packed)) {
        uint8_t opcode;
        uint32_t distance;
    } jump = {0xe9, (uint32_t)(stub - (uintptr_t)site - sizeof jump)};
    append(site, &jump, sizeof jump);
}

int patch_arch_protection(const struct region_patch *patch)
{
    (void)patch;
    return 0;
}

/* The bytes are `rdsspq %rax`, which does nothing unless a shadow stack is in use. */
bool patch_arch_has_shadow_stack(void)
{
    uintptr_t pointer = 0;
    __asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(pointer));
    return pointer != 0;
}
