/* No runtime is injected on AArch64, so no running process is patched there. */
#include "runtime/patch/live_jump.h"

bool live_jump_plan(struct live_jump *jump, const struct loaded_object *module, const struct region_patch *patch,
                    uintptr_t stub, struct landings *landings)
{
    (void)jump, (void)module, (void)patch, (void)stub, (void)landings;
    return false;
}

bool landings_finish(struct landings *landings, bool keeps)
{
    (void)landings;
    return keeps;
}
