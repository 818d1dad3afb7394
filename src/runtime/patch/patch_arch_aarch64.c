#include "runtime/patch/patch_arch.h"

#include <string.h>
#include <sys/auxv.h>

/* Older headers lack HWCAP2_BTI and PROT_BTI. */
enum {
    CPU_HAS_BTI = 1 << 17,
    PROTECT_BRANCHES = 0x10,
};

#define BTI_C 0xd503245fU
#define BRANCH_TO_X16 0xd61f0200U
#define LOAD_LITERAL(reg, bytes_ahead) (0x58000000U | (bytes_ahead) / 4 << 5 | (reg))

const uintptr_t patch_arch_reach = (1 << 27) - 4;

static uint32_t branch(uintptr_t from, uintptr_t to)
{
    return 0x14000000U | ((to - from) / 4 & 0x3ffffff);
}

void patch_arch_write_stub(uint8_t stub[PATCH_STUB_SIZE], const struct patch_hook *hook)
{
    struct {
        uint32_t code[4];
        const void *context;
        void (*function)(void);
    } content = {
        {LOAD_LITERAL(hook->passing == PATCH_IN_SIXTH_ARGUMENT ? 5 : 17, 16), LOAD_LITERAL(16, 20), BRANCH_TO_X16},
        hook->context,
        hook->function,
    };
    memcpy(stub, &content, sizeof content);
}

bool patch_arch_fix(uint8_t *trampoline, const struct region_fixup *fixup, uintptr_t target)
{
    uintptr_t from = (uintptr_t)trampoline + fixup->at;
    memcpy(trampoline + fixup->at, &(uint32_t){branch(from, target)}, sizeof(uint32_t));
    return (target > from ? target - from : from - target) <= patch_arch_reach;
}

void patch_arch_write_jump(uint8_t *site, const struct region_patch *patch, uintptr_t stub)
{
    volatile uint32_t *word = (uint32_t *)site;
    if (patch->flags & REGION_PATCH_NEEDS_LANDING_PAD)
        *word++ = BTI_C;
    *word = branch((uintptr_t)word, stub);
}

int patch_arch_protection(const struct region_patch *patch)
{
    return patch->flags & REGION_PATCH_IS_GUARDED && getauxval(AT_HWCAP2) & CPU_HAS_BTI ? PROTECT_BRANCHES : 0;
}

/* It does not matter here, since no call is ever moved. */
bool patch_arch_has_shadow_stack(void)
{
    return false;
}
