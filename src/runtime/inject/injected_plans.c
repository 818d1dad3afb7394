#include "runtime/inject/injected_plans.h"

#include <string.h>

#include "region/injection.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/private.h"
#include "runtime/os/text.h"
#include "runtime/trace/patched_functions.h"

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
    if (!loaded_object_find(address, &module))
        return;
    const char *objection = plan->refusal[0] ? NULL : find_objection(&module, plan);
    if (objection) {
        struct text text = text_in(plan->refusal, sizeof plan->refusal);
        text_add(&text, objection);
    }
    patched_allocators_add(&module, plan, false);
}

/* Steps through the first `size` bytes, from `*at`. Returns NULL after the last plan. */
static struct region_injected_plan *next_plan(size_t size, size_t *at)
{
    if (size > reserved_size || *at >= size)
        return NULL;
    struct region_injected_plan *heading = (struct region_injected_plan *)(reserved + *at);
    *at += sizeof *heading + heading->size;
    return *at <= size ? heading : NULL;
}

bool injected_plans_patch_allocators(size_t size)
{
    static bool is_done;
    bool does_now = false;
    struct region_injected_plan *heading;
    for (size_t at = 0; !is_done && (heading = next_plan(size, &at));) {
        struct region_allocator_plan *plan = (struct region_allocator_plan *)(heading + 1);
        if (plan->kind == REGION_PLAN_ALLOCATOR)
            carry_out(heading->module, plan);
        does_now |= plan->kind == REGION_PLAN_ALLOCATOR;
    }
    is_done |= does_now;
    return does_now;
}

void injected_plans_patch_functions(size_t size)
{
    patched_functions_want_none();
    struct trace_delivery delivery = {0};
    struct region_injected_plan *heading;
    for (size_t at = 0; (heading = next_plan(size, &at));) {
        const struct region_trace_plan *plan = (const struct region_trace_plan *)(heading + 1);
        struct loaded_object module;
        if (plan->kind != REGION_PLAN_TRACE || !loaded_object_find(heading->module, &module))
            continue;
        patched_functions_receive(&delivery, plan);
        if (loaded_object_is_executable(module.map) && dynsym_imports(module.map, is_break_function))
            delivery.objection = "it calls sbrk(), and a patch in a running process could get in its way";
        if (plan->first + plan->count == plan->total)
            patched_functions_add(&module, &delivery);
    }
    patched_functions_publish();
}

void injected_plans_release(void)
{
    private_free(reserved);
    reserved = NULL;
    reserved_size = 0;
}
