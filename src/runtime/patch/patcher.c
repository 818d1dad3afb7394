#include "runtime/patch/patcher.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/linkage.h"
#include "runtime/os/sys.h"
#include "runtime/patch/live_jump.h"
#include "runtime/patch/patch_arch.h"

enum {
    MOST_AREAS = 256,
    LOWEST_MAPPING = 65536,
    PLACES_TRIED = 64,
};

/* What an area holds for each patch. */
struct slot {
    uint8_t stub[PATCH_STUB_SIZE];
    uint8_t trampoline[REGION_TRAMPOLINE_SIZE];
    uintptr_t function, site; /* The jump is written at `site`. */
    struct region_place places[REGION_PATCH_PLACES];
    size_t place_count;
    struct live_jump live; /* These two are used only in an injected runtime. */
    struct patch_choice *choice;
};

/* A signal handler may read these at any time, so `size` is set last and cleared first. */
static struct area {
    uintptr_t start, module_start;
    _Atomic size_t size;
} areas[MOST_AREAS];
static _Atomic unsigned area_count;

const char *patch_result_text(enum patch_result result)
{
    return result == PATCH_OTHER_CODE          ? "its code in memory differs from its file"
           : result == PATCH_NO_ROOM           ? "no memory could be mapped near it"
           : result == PATCH_NOT_WHILE_RUNNING ? "one of its functions cannot be changed safely while the process runs"
           : result == PATCH_FORBIDDEN         ? "the kernel does not let the process change its code"
                                               : "the process has a shadow stack";
}

uintptr_t patcher_original_address(uintptr_t address)
{
    for (const struct area *area = areas, *end = areas + load_acquire(&area_count); area < end; area++) {
        size_t size = load_acquire(&area->size);
        if (!range_holds((struct address_range){area->start, size}, address))
            continue;
        const struct slot *slot = (const struct slot *)area->start + (address - area->start) / sizeof *slot;
        uintptr_t original = slot->function;
        for (const struct region_place *place = slot->places; place < slot->places + slot->place_count; place++)
            if (address >= (uintptr_t)slot->trampoline + place->in_trampoline)
                original = slot->function + place->in_function;
        return original;
    }
    return address;
}

void patcher_forget(uintptr_t module_start)
{
    for (struct area *area = areas; area < areas + area_count; area++) {
        size_t size = area->module_start == module_start ? atomic_exchange(&area->size, 0) : 0;
        if (size)
            sys(munmap, area->start, size);
    }
}

/* ---- Stubs and trampolines ---- */

static uintptr_t try_to_map(const struct loaded_object *module, uintptr_t hint, size_t size)
{
    long result = sys(mmap, hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (sys_failed(result))
        return 0;
    uintptr_t start = (uintptr_t)result;
    if ((start < module->start ? module->end - start : start + size - module->start) <= patch_arch_reach)
        return start;
    sys(munmap, start, size);
    return 0;
}

/* The kernel takes a hint only if the place is free. The heap grows up from the executable, so only a library gets an
 * area above it. */
static uintptr_t map_near(const struct loaded_object *module, size_t size)
{
    uintptr_t start = 0, page = getauxval(AT_PAGESZ);
    for (uintptr_t i = 0; !start && i < PLACES_TRIED; i++) {
        uintptr_t gap =
            i < PLACES_TRIED / 2 ? i * LOWEST_MAPPING : patch_arch_reach / PLACES_TRIED * (2 * i - PLACES_TRIED + 1);
        if (module->start >= LOWEST_MAPPING + gap + size)
            start = try_to_map(module, (module->start - gap - size) & -page, size);
        if (!start && !loaded_object_is_executable(module->map))
            start = try_to_map(module, round_up(module->end + gap, page), size);
    }
    return start;
}

static bool fill_slot(struct slot *slot, const struct patch_hook *hook, uintptr_t bias)
{
    const struct region_patch *patch = hook->patch;
    patch_arch_write_stub(slot->stub, hook);
    memcpy(slot->trampoline, patch->trampoline, sizeof slot->trampoline);
    memcpy(slot->places, patch->places, sizeof slot->places);
    slot->place_count = patch->place_count;
    slot->function = bias + patch->function;
    slot->site = slot->function + patch->kept;
    slot->choice = hook->choice;
    for (const struct region_fixup *fixup = patch->fixups; fixup < patch->fixups + patch->fixup_count; fixup++) {
        uintptr_t target = bias + fixup->target;
        if (fixup->kind == REGION_FIXUP_ABSOLUTE)
            memcpy(slot->trampoline + fixup->at, &target, sizeof target);
        else if (!patch_arch_fix(slot->trampoline, fixup, target))
            return false;
    }
    return true;
}

/* ---- The module's code ---- */

enum patch_result patcher_check(const struct loaded_object *module, const struct region_patch *patch)
{
    uintptr_t function = module->map->l_addr + patch->function;
    size_t size = (size_t)patch->kept + patch->moved;
    int first = loaded_object_protection(module, function),
        last = loaded_object_protection(module, function + size - 1);
    if (first < 0 || first != last || !(first & PROT_EXEC) || !sys_readable(function & -sizeof function) ||
        memcmp((const void *)function, patch->original, size) != 0)
        return PATCH_OTHER_CODE;
    return patch->flags & REGION_PATCH_PUSHES_RETURN && patch_arch_has_shadow_stack() ? PATCH_SHADOW_STACK : PATCH_DONE;
}

/* The pages stay executable throughout, since other threads may be running other code on them. Neighbouring patches
 * share one call. */
static bool protect(const struct loaded_object *module, const struct patch_hook *hooks, size_t count, int extra)
{
    uintptr_t page = getauxval(AT_PAGESZ), done_start = 0, done_end = 0;
    bool succeeds = true;
    for (const struct patch_hook *hook = hooks; hook < hooks + count; hook++) {
        uintptr_t site = module->map->l_addr + hook->patch->function + hook->patch->kept;
        uintptr_t start = site & -page, end = round_up(site + hook->patch->moved, page);
        if (start >= done_start && end <= done_end)
            continue;
        int protection = loaded_object_protection(module, site) | patch_arch_protection(hook->patch) | extra;
        succeeds &= sys(mprotect, start, end - start, protection) == 0;
        done_start = start;
        done_end = end;
    }
    return succeeds;
}

/* A live jump uses some bytes of its function as they are, so no other may lie that near. */
static bool is_near_live_jump(uintptr_t site, const struct slot *slots, size_t count)
{
    for (const struct slot *slot = slots; slot < slots + count; slot++)
        if (slot->live.word && (slot->site - site < LIVE_JUMP_SPAN || site - slot->site < LIVE_JUMP_SPAN))
            return true;
    return false;
}

static bool plan_live_jumps(const struct loaded_object *module, const struct patch_hook *hooks, size_t count,
                            struct slot *slots, struct landings *landings)
{
    for (size_t i = 0; i < count; i++) {
        bool is_near = is_near_live_jump(slots[i].site, slots, i);
        for (const struct area *area = areas; area < areas + area_count; area++)
            is_near |= is_near_live_jump(slots[i].site, (const struct slot *)area->start, area->size / sizeof *slots);
        if (!is_near && live_jump_plan(&slots[i].live, module, hooks[i].patch, (uintptr_t)slots[i].stub, landings))
            continue;
        if (!hooks[i].choice)
            return false;
        slots[i].live.word = 0;
    }
    return true;
}

static bool switch_jump(const struct live_jump *jump, bool is_on)
{
    uintptr_t wanted = is_on ? jump->patched : jump->original;
    return loaded_object_replace_word(jump->word, is_on ? jump->original : jump->patched, wanted) &&
           *(const uintptr_t *)jump->word == wanted;
}

/* The module of a patch with a choice may have been unloaded, so its code is touched only if there is need. */
bool patcher_switch(bool is_on)
{
    bool succeeds = true;
    for (const struct area *area = areas; area < areas + area_count; area++) {
        const struct slot *slots = (const struct slot *)area->start;
        for (const struct slot *slot = slots; slot < slots + area->size / sizeof *slots; slot++) {
            struct patch_choice *choice = slot->choice;
            if (slot->live.word && !choice)
                succeeds &= switch_jump(&slot->live, is_on);
            else if (slot->live.word && choice->is_in != (is_on && choice->is_wanted))
                choice->is_in = switch_jump(&slot->live, !choice->is_in) && !choice->is_in;
        }
    }
    return succeeds;
}

bool patcher_has_patches(void)
{
    for (const struct area *area = areas; area < areas + area_count; area++)
        if (area->size && !((const struct slot *)area->start)->choice)
            return true;
    return false;
}

/* Everything that can fail comes before the first change to the module. */
static enum patch_result install(const struct loaded_object *module, const struct patch_hook *hooks, size_t count,
                                 struct area *area, size_t size, struct landings *landings)
{
    struct slot *slots = (struct slot *)area->start;
    for (size_t i = 0; i < count; i++)
        if (!fill_slot(&slots[i], &hooks[i], module->map->l_addr))
            return PATCH_NO_ROOM;
    bool is_live = linkage_is_injected();
    if (is_live && !plan_live_jumps(module, hooks, count, slots, landings))
        return PATCH_NOT_WHILE_RUNNING;
    __builtin___clear_cache((char *)slots, (char *)(slots + count));
    if (sys(mprotect, slots, size, PROT_READ | PROT_EXEC) < 0 || !landings_finish(landings, true))
        return PATCH_FORBIDDEN;
    bool is_writable = protect(module, hooks, count, PROT_WRITE);
    for (size_t i = 0; is_writable && i < count; i++)
        if (!is_live || slots[i].live.word)
            *hooks[i].original = slots[i].trampoline;
    store_release(&area->size, is_writable ? size : 0);
    for (size_t i = 0; is_writable && !is_live && i < count; i++) {
        char *site = (char *)slots[i].site;
        patch_arch_write_jump((uint8_t *)site, hooks[i].patch, (uintptr_t)slots[i].stub);
        __builtin___clear_cache(site, site + hooks[i].patch->moved);
    }
    protect(module, hooks, count, 0);
    return is_writable ? PATCH_DONE : PATCH_FORBIDDEN;
}

static struct area *find_unused_area(void)
{
    for (struct area *area = areas; area < areas + area_count; area++)
        if (!area->size)
            return area;
    return area_count < MOST_AREAS ? &areas[area_count++] : NULL;
}

enum patch_result patcher_apply(const struct loaded_object *module, const struct patch_hook *hooks, size_t count)
{
    enum patch_result result = PATCH_DONE;
    for (size_t i = 0; i < count && result == PATCH_DONE; i++)
        result = patcher_check(module, hooks[i].patch);
    if (result != PATCH_DONE || !count)
        return result;

    size_t size = round_up(count * sizeof(struct slot), getauxval(AT_PAGESZ));
    struct area *area = find_unused_area();
    if (!area || !(area->start = map_near(module, size)))
        return PATCH_NO_ROOM;
    area->module_start = module->start;
    static struct landings landings;
    landings.count = 0;
    result = install(module, hooks, count, area, size, &landings);
    if (result != PATCH_DONE) {
        landings_finish(&landings, false);
        sys(munmap, area->start, size);
    }
    return result;
}
