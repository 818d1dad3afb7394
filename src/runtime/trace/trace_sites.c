/* A site is a call to the entry hook, together with the caller of the traced function. This file works out how each
 * site finds its frame address, and describes the site to the reader. */
#include <string.h>
#include <sys/auxv.h>

#include "runtime/modules.h"
#include "runtime/os/private.h"
#include "runtime/os/sys.h"
#include "runtime/trace/tracer.h"

enum {
    LONGEST_SCAN = 64 * 1024,
    LARGEST_FRAME = 1 << 30,
};

void trace_sites_doubt(struct tracer *tracer)
{
    for (size_t i = 0; i <= tracer->sites->mask; i++)
        if (tracer->sites->slots[i].hook)
            tracer->sites->slots[i].function = 0;
}

/* The old table stays mapped, for a hook that was interrupted while it read it. */
static bool grow(struct tracer *tracer)
{
    const struct trace_sites *old = tracer->sites;
    size_t capacity = 4 * (old->mask + 1);
    struct trace_sites *sites = private_alloc(sizeof *sites + capacity * sizeof *sites->slots);
    if (!sites)
        return false;
    sites->mask = capacity - 1;
    sites->count = old->count;
    for (const struct trace_site *site = old->slots; site <= old->slots + old->mask; site++)
        if (site->hook)
            *trace_site_slot(sites, site->hook, site->caller) = *site;
    tracer->sites = sites;
    return true;
}

/* Without CFI, the frame is taken to end just above its return address. The search can be misled by a stale copy of
 * that address. */
static int32_t guess_frame_size(const struct trace_call *call)
{
    for (uintptr_t at = call->sp; at - call->sp < LONGEST_SCAN; at += sizeof at) {
        if ((at == call->sp || at % REGION_PAGE_SIZE == 0) && !sys_readable(at))
            break;
        if (*(const uintptr_t *)at == call->caller)
            return (int32_t)round_up(at + sizeof at - call->sp, REGION_POSITION_UNIT);
    }
    return REGION_POSITION_UNIT;
}

/* The kernel's trampoline is in the vdso, or is the only caller in libc that has no ordinary frame. */
static bool is_signal_return(uintptr_t caller, const struct module *module, struct unwind_scratch *scratch)
{
    if (modules_is_libc(caller) || range_holds(fixed_modules.sonde, caller))
        return unwind_rule_is_unusual(unwind_find_rule(&module->cfi, caller - 1, scratch));
    return range_holds(module_range(getauxval(AT_SYSINFO_EHDR)), caller);
}

static bool has_bare_frame(uintptr_t caller, const struct module *module, struct unwind_scratch *scratch)
{
    if (!module->cfi.eh_frame_hdr)
        return false;
    struct unwind_rule rule = unwind_find_rule(&module->cfi, caller - 1, scratch);
    return rule.kind == UNWIND_RULE_SP && rule.cfa_offset < REGION_POSITION_UNIT;
}

/* Finds the modules of the site's addresses, and returns the unwinding rule at the hook. */
static struct unwind_rule find_modules(const struct trace_call *call, struct unwind_scratch *scratch,
                                       struct region_trace_site *message)
{
    struct module module;
    if (module_find(call->function, &module))
        message->function_module = module.ref;
    if (call->caller != TRACE_TAIL_CALLER && module_find(call->caller - 1, &module)) {
        message->caller_module = module.ref;
        if (call->hook == call->function && has_bare_frame(call->caller, &module, scratch))
            message->flags |= REGION_SITE_BARE_CALLER;
        if (is_signal_return(call->caller, &module, scratch))
            message->flags |= REGION_SITE_HANDLER;
        if (walk_is_fiber_return(&module.cfi, call->caller))
            message->flags = REGION_SITE_FIBER;
    }
    if (!module_find(call->hook - 1, &module))
        return (struct unwind_rule){.kind = UNWIND_RULE_MISSING};
    message->hook_module = module.ref;
    return unwind_find_rule(&module.cfi, call->hook - 1, scratch);
}

static bool returns_elsewhere(const struct trace_call *call, uintptr_t return_slot)
{
    return sys_readable(return_slot) &&
           unwind_strip_pointer(*(const uintptr_t *)return_slot) != unwind_strip_pointer(call->caller);
}

static void describe(const struct trace_call *call, struct unwind_scratch *scratch, struct trace_site *site,
                     struct region_trace_site *message)
{
    *message = (struct region_trace_site){.function = call->function, .hook = call->hook, .caller = call->caller};
    struct unwind_rule rule = {.kind = UNWIND_RULE_MISSING};
    if (scratch)
        rule = find_modules(call, scratch, message);
    if (walk_is_fiber_return(NULL, call->caller))
        message->flags = REGION_SITE_FIBER;

    if (call->hook == call->function) {
        *site = (struct trace_site){call->function, call->hook, call->caller, REGION_POSITION_UNIT};
        message->frame_size = REGION_POSITION_UNIT;
        message->flags |= REGION_SITE_PATCHED | (call->caller == TRACE_TAIL_CALLER ? REGION_SITE_TAIL_CALL : 0);
        return;
    }
    *site =
        (struct trace_site){call->function, call->hook, call->caller, rule.cfa_offset, 0, rule.kind == UNWIND_RULE_FP};
    bool has_rule = rule.kind == UNWIND_RULE_SP || rule.kind == UNWIND_RULE_FP;
    if (!has_rule || trace_site_position(site, call) - call->sp > LARGEST_FRAME) {
        site->from_fp = false;
        site->frame_offset = guess_frame_size(call);
        message->flags |= REGION_SITE_GUESSED;
    } else if (returns_elsewhere(call, trace_site_position(site, call) + (uintptr_t)rule.ra_offset)) {
        message->flags = REGION_SITE_STALE_CALLER;
    }
    message->frame_size = (uint32_t)(trace_site_position(site, call) - call->sp);
    uintptr_t padding = site->from_fp ? (call->sp & -call->sp) - REGION_POSITION_UNIT : 0;
    if (!(message->flags & REGION_SITE_GUESSED) && padding < message->frame_size)
        message->least_frame_size = message->frame_size - (uint32_t)padding;
}

/* A site that is described as it was before keeps its id, however often libraries come and go. */
static uint32_t identify(struct tracer *tracer, const struct region_trace_site *message)
{
    const uint64_t parts[] = {message->function, message->hook, message->caller, message->function_module,
                              (uint64_t)message->hook_module << 32 | message->caller_module};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        hash ^= parts[i];
        hash = random_next(&hash);
    }
    const struct table_entry *known = table_find(&tracer->site_ids, hash | 1, (uint32_t)message->hook);
    if (known)
        return known->tag;
    if (tracer->site_count + 1 >= REGION_MAX_SITES ||
        !trace_ring_write(tracer, REGION_CONTROL_SITE, message, sizeof *message))
        return 0;
    tracer->site_count++;
    table_put(&tracer->site_ids,
              (struct table_entry){.key = hash | 1, .subkey = (uint32_t)message->hook, .tag = tracer->site_count});
    return tracer->site_count;
}

const struct trace_site *trace_site_define(struct tracer *tracer, const struct trace_call *call,
                                           struct unwind_scratch *scratch)
{
    if (tracer->sites->count > tracer->sites->mask / 4 && !grow(tracer))
        return NULL;
    struct trace_site *slot = trace_site_slot(tracer->sites, call->hook, call->caller);
    if (slot->hook && slot->function == call->function)
        return slot;

    struct trace_site site;
    struct region_trace_site message;
    describe(call, scratch, &site, &message);
    site.id = identify(tracer, &message);
    if (!site.id)
        return NULL;
    tracer->sites->count += !slot->hook;
    *slot = site;
    return slot;
}
