#include "runtime/inject/injected_plans.h"

#include <string.h>

#include "region/injection.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/private.h"
#include "runtime/os/text.h"

static char *reserved;
static size_t reserved_size;

void *injected_plans_reserve(size_t size)
{
    private_free(reserved);
    reserved = private_alloc(size);
    reserved_size = reserved ? size : 0;
    return reserved;
}

static bool is_break_function(const char *name)
{
    return strcmp(name, "sbrk") == 0 || strcmp(name, "brk") == 0;
}

/* A landing (patch/live_jump.h) may come to lie above the program's break. The allocators that Sonde knows then go on
 * with mmap(), but an unknown one might run out of memory. */
static const char *find_objection(const struct loaded_object *module, const struct region_allocator_plan *plan)
{
    if (!loaded_object_is_permanent(module->map))
        return "its library may be unloaded while Sonde is not attached";
    if (plan->family == REGION_ALLOCATOR_OTHER && dynsym_imports(module->map, is_break_function))
        return "it grows by sbrk(), and a patch in a running process could get in its way";
    return NULL;
}

static void carry_out(uintptr_t address, struct region_allocator_plan *plan)
{
    struct loaded_object module;
    if (plan->kind != REGION_PLAN_ALLOCATOR || !loaded_object_find(address, &module))
        return;
    const char *objection = plan->refusal[0] ? NULL : find_objection(&module, plan);
    if (objection) {
        struct text text = text_in(plan->refusal, sizeof plan->refusal);
        text_add(&text, objection);
    }
    patched_allocators_add(&module, plan, false);
}

bool injected_plans_carry_out(size_t size)
{
    static bool is_done;
    bool does_now = !is_done && size && size <= reserved_size;
    for (size_t at = 0; does_now && at < size;) {
        struct region_injected_plan *heading = (struct region_injected_plan *)(reserved + at);
        at += sizeof *heading + heading->size;
        if (at <= size)
            carry_out(heading->module, (struct region_allocator_plan *)(heading + 1));
    }
    is_done |= does_now;
    private_free(reserved);
    reserved = NULL;
    reserved_size = 0;
    return does_now;
}
