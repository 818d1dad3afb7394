#include "runtime/trace/patched_functions.h"

#include <string.h>

#include "runtime/linkage.h"
#include "runtime/modules.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/private.h"
#include "runtime/patch/patcher.h"
#include "runtime/records.h"
#include "runtime/trace/patched_hooks.h"

enum {
    MOST_MODULES = 256,
    MOST_FAILURES = 512,
};

struct patched_function *patched_functions;

static void (*entry_hook)(void);
static uint32_t numbers_used = 1;

static struct address_range modules[MOST_MODULES];

/* These wait for the image to have a region. */
static struct failure {
    uintptr_t module, bias, function;
    const char *reason;
} failures[MOST_FAILURES];
static size_t failure_count;

/* Past the limit, the last entry stands for the whole of a module. */
static void fail(const struct loaded_object *module, uintptr_t function, const char *reason)
{
    bool is_full = failure_count == MOST_FAILURES;
    failure_count -= is_full;
    failures[failure_count++] =
        (struct failure){(uintptr_t)module->map->l_ld, module->map->l_addr, is_full ? 0 : function, reason};
}

void patched_functions_publish(void)
{
    for (const struct failure *failure = failures; failure < failures + failure_count; failure++) {
        struct region_unpatched *record = record_reserve(REGION_PAGE_KEPT, sizeof *record, NULL);
        if (!record)
            break;
        struct module found;
        record->module = module_find(failure->module, &found) ? found.ref : 0;
        record->function = failure->function;
        record->holder = linkage_is_injected() ? region_header()->lease.holder : 0;
        record->bias = failure->bias;
        strncpy(record->reason, failure->reason, sizeof record->reason - 1);
        record_publish(&record->record, REGION_RECORD_UNPATCHED);
    }
    failure_count = 0;
}

void patched_functions_receive(struct trace_delivery *delivery, const struct region_trace_plan *plan)
{
    if (plan->first != delivery->count || plan->total > REGION_MOST_TRACED || plan->count > plan->total - plan->first)
        return;
    if (!delivery->functions && plan->total)
        delivery->functions = private_alloc(plan->total * sizeof *delivery->functions);
    if (delivery->functions) {
        memcpy(delivery->functions + plan->first, plan->functions, plan->count * sizeof *plan->functions);
        delivery->count += plan->count;
    }
    delivery->is_complete = delivery->count == plan->total;
}

static bool prepare_hooks(void)
{
    if (!patched_functions) {
        patched_functions = private_alloc_sparse((1 + REGION_MOST_TRACED) * sizeof *patched_functions, 0);
        entry_hook = patched_functions ? patched_hooks_begin() : NULL;
    }
    return entry_hook;
}

static void free_numbers(struct address_range module)
{
    for (uint32_t number = 1; number < numbers_used; number++)
        if (range_holds(module, patched_functions[number].address))
            patched_functions[number].address = 0;
}

/* Returns the first free number after `number`, or 0. */
static uint32_t next_free_number(uint32_t number)
{
    while (++number < numbers_used && patched_functions[number].address)
        continue;
    if (number > REGION_MOST_TRACED)
        return 0;
    if (number == numbers_used) {
        numbers_used++;
        private_charge(patched_functions, sizeof *patched_functions);
    }
    return number;
}

static struct address_range *find_unused_module(void)
{
    for (struct address_range *module = modules; module < modules + MOST_MODULES; module++)
        if (!module->size)
            return module;
    return NULL;
}

/* This covers all the bytes that a live jump may rely on. */
static uint32_t hash_code(const struct loaded_object *module, uintptr_t address)
{
    uint64_t words[2] = {0};
    if (loaded_object_protection(module, address) > 0 &&
        loaded_object_protection(module, address + sizeof words - 1) > 0)
        memcpy(words, (const void *)address, sizeof words);
    return (uint32_t)((words[0] * GOLDEN_RATIO + words[1]) * GOLDEN_RATIO >> 32);
}

/* Another library may have taken the address since an earlier injection prepared a patch there. */
static bool want_again(uintptr_t address, uint32_t code_hash)
{
    for (struct patched_function *function = patched_functions + 1; function < patched_functions + numbers_used;
         function++)
        if (function->address == address && (function->choice.is_in || function->code_hash == code_hash))
            return function->choice.is_wanted = true;
    return false;
}

static void refuse(const struct loaded_object *module, uintptr_t address, uint32_t role, const char *reason)
{
    if (role <= REGION_ROLE_TRACED_IN_LIBC)
        fail(module, address, reason);
}

/* Gives a number and a hook to each function that needs a patch. Returns false if the numbers have run out. */
static bool make_hooks(const struct loaded_object *module, const struct trace_delivery *delivery,
                       struct patch_hook *hooks, size_t *count)
{
    bool is_live = linkage_is_injected();
    uint32_t number = 0;
    for (const struct region_traced *traced = delivery->functions; traced < delivery->functions + delivery->count;
         traced++) {
        uintptr_t address = module->map->l_addr + traced->patch.function;
        uint32_t code_hash = is_live ? hash_code(module, address) : 0;
        if (is_live && want_again(address, code_hash))
            continue;
        enum patch_result result = patcher_check(module, &traced->patch);
        if (result != PATCH_DONE) {
            refuse(module, address, traced->role,
                   result == PATCH_OTHER_CODE
                       ? "its code in memory differs from its file, as when Sonde has patched an allocator"
                       : patch_result_text(result));
            continue;
        }
        if (!(number = next_free_number(number)))
            return false;
        struct patched_function *function = &patched_functions[number];
        *function = (struct patched_function){address, NULL, (uint8_t)traced->role, {.is_wanted = true}, code_hash};
        hooks[(*count)++] = (struct patch_hook){
            &traced->patch,      entry_hook,       (const void *)(uintptr_t)number, PATCH_IN_SCRATCH_REGISTER,
            &function->original, &function->choice};
    }
    return true;
}

/* Returns NULL, or the reason why none of the functions was patched. `hooks` has room for all of them. */
static const char *patch(const struct loaded_object *module, const struct trace_delivery *delivery,
                         struct patch_hook *hooks)
{
    size_t count = 0;
    const char *reason = "the process has reached the limit of 50,000 traced functions";
    if (make_hooks(module, delivery, hooks, &count)) {
        enum patch_result result = patcher_apply(module, hooks, count);
        reason = result == PATCH_DONE ? NULL : patch_result_text(result);
    }
    for (size_t i = 0; i < count; i++) {
        struct patched_function *function = &patched_functions[(uintptr_t)hooks[i].context];
        if (!function->original && !reason)
            refuse(module, function->address, function->role, "it cannot be changed safely while the process runs");
        if (!function->original)
            function->address = 0;
    }
    return reason;
}

/* An injected runtime does not learn of unloading, so it keeps no list of modules. */
static const char *carry_out(const struct loaded_object *module, const struct trace_delivery *delivery)
{
    if (!delivery->is_complete)
        return "its file could not be opened, or the recorder did not answer";
    if (!delivery->count || delivery->objection)
        return delivery->count ? delivery->objection : NULL;
    struct address_range *entry = find_unused_module();
    struct patch_hook *hooks = entry && prepare_hooks() ? private_alloc(delivery->count * sizeof *hooks) : NULL;
    if (!hooks)
        return patch_result_text(PATCH_NO_ROOM);
    const char *reason = patch(module, delivery, hooks);
    private_free(hooks);
    if (!reason && !linkage_is_injected())
        *entry = (struct address_range){module->start, module->end - module->start};
    return reason;
}

void patched_functions_want_none(void)
{
    for (uint32_t number = 1; number < numbers_used; number++)
        patched_functions[number].choice.is_wanted = false;
}

void patched_functions_add(const struct loaded_object *module, struct trace_delivery *delivery)
{
    const char *reason = carry_out(module, delivery);
    if (reason)
        fail(module, 0, reason);
    private_free(delivery->functions);
    *delivery = (struct trace_delivery){0};
}

void patched_functions_forget(uintptr_t module_start)
{
    for (struct address_range *module = modules; patched_functions && module < modules + MOST_MODULES; module++) {
        if (!module->size || (module->start != module_start && loaded_object_starts_at(module->start)))
            continue;
        patcher_forget(module->start);
        free_numbers(*module);
        module->size = 0;
    }
}
