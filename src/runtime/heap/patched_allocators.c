#include "runtime/heap/patched_allocators.h"

#include <string.h>

#include "region/memory_records.h"
#include "runtime/heap/hooks_patched.h"
#include "runtime/modules.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/lock.h"
#include "runtime/os/private.h"
#include "runtime/os/text.h"
#include "runtime/records.h"

/* What the runtime keeps for a patched allocator. */
struct patched {
    struct entry_hook contexts[REGION_MOST_ENTRIES];
    struct allocator_parts parts;
    struct patch_hook hooks[REGION_MOST_ENTRIES];
};

static struct {
    struct patched *memory; /* It is kept for the next allocator in this place of the list. */
    uintptr_t module_start;
    bool is_late, is_free;
} places[MOST_ALLOCATORS];

static struct lock places_lock;
static _Atomic unsigned unloaders, holders;

/* One refusal is enough to put the heap's figures in doubt, so only the first is kept. */
static struct {
    char text[2 * REGION_REFUSAL_SIZE];
    uint32_t kind; /* enum region_record_kind, or 0 if there is none */
    bool is_published;
} refusal;

/* ---- Telling the recorder ---- */

/* The recorder has other ways to tell what it misses of the allocator behind malloc(), so that needs only a reason. */
static void refuse(const struct loaded_object *module, const struct region_allocator_plan *plan, bool is_behind_malloc,
                   const char *reason)
{
    uint32_t kind = is_behind_malloc ? REGION_RECORD_UNPATCHED_MALLOC : REGION_RECORD_UNPATCHED_ALLOCATOR;
    if (refusal.kind == kind || refusal.kind == REGION_RECORD_UNPATCHED_ALLOCATOR)
        return;
    const char *path = loaded_object_is_executable(module->map) ? modules_executable() : module->map->l_name;
    const char *slash = strrchr(path, '/'), *name = region_allocator_name(plan->family);
    struct text text = text_in(refusal.text, sizeof refusal.text);
    text_add(&text, name ? name : "the allocator");
    text_add(&text, " in ");
    text_add(&text, slash ? slash + 1 : path);
    text_add(&text, ": ");
    text_add(&text, reason);
    refusal.kind = kind;
    refusal.is_published = false;
}

static void publish_use(void)
{
    struct region_header *header = region_header();
    if (!header)
        return;
    FOR_EACH_ALLOCATOR (allocator) {
        header->allocators.families[allocator - allocators.items] = (uint8_t)allocator->family;
        header->allocators.in_use |= (uint32_t)allocator->is_used << allocator->family;
        header->allocators.patched |= (uint32_t)allocator->is_patched << allocator->family;
    }
}

void patched_allocators_publish(bool is_new_region)
{
    publish_use();
    if (refusal.kind && (is_new_region || !refusal.is_published))
        record_text(REGION_PAGE_KEPT, refusal.kind, refusal.text, strlen(refusal.text));
    refusal.is_published = true;
}

void patched_allocators_note_use(struct allocator *allocator)
{
    allocator->is_used = true;
    publish_use();
}

/* ---- Patching ---- */

static void describe(struct allocator *allocator, const struct loaded_object *module,
                     const struct region_allocator_plan *plan, struct allocator_parts *parts)
{
    uintptr_t bias = module->map->l_addr;
#define TAKE(field, control) field = (__typeof__(field))(plan->controls[control] ? bias + plan->controls[control] : 0)
    TAKE(allocator->controls.mallctl, REGION_CONTROL_MALLCTL);
    TAKE(allocator->controls.get_property, REGION_CONTROL_GET_PROPERTY);
    TAKE(allocator->controls.release_free_memory, REGION_CONTROL_RELEASE_FREE_MEMORY);
    TAKE(allocator->controls.mi_process_info, REGION_CONTROL_PROCESS_INFO);
    TAKE(allocator->controls.mi_collect, REGION_CONTROL_COLLECT);
    TAKE(allocator->controls.mi_heap_visit_blocks, REGION_CONTROL_VISIT_BLOCKS);
    if (allocator != &malloc_allocator) {
        TAKE(allocator->entries.malloc_usable_size, REGION_CONTROL_USABLE_SIZE);
        allocator->usable_size = allocator->entries.malloc_usable_size ? USABLE_SIZE_FROM_ENTRY : USABLE_SIZE_UNKNOWN;
    }
#undef TAKE
    struct address_range whole = {module->start, plan->is_whole_module ? module->end - module->start : 0};
    *parts = (struct allocator_parts){bias, plan->code, plan->data};
    allocator->module = module->map;
    allocator->family = plan->family;
    allocator->code = allocator->data = whole;
    allocator->parts = parts;
    allocator->is_patched = true;
}

/* The program's calls go to the runtime's own hook, which forwards them to the function as it was. */
static struct patch_hook mapping_hook(const struct region_entry_plan *entry)
{
    enum region_action action = entry->signature.action;
    const char *name = action == REGION_MMAP ? "mmap" : action == REGION_MUNMAP ? "munmap" : "mremap";
    void **original = action == REGION_MMAP     ? (void **)&next.mmap
                      : action == REGION_MUNMAP ? (void **)&next.munmap
                                                : (void **)&next.mremap;
    return (struct patch_hook){&entry->patch, (void (*)(void))dynsym_in(dynsym_own_module(), name).address, NULL,
                               PATCH_IN_SCRATCH_REGISTER, original};
}

/* A linker may put an allocator's seldom used functions far from the others, with the program's code in between. So
 * this takes only the spans that follow each other closely around the function. */
static struct address_range code_near(const struct loaded_object *module, const struct region_allocator_plan *plan,
                                      uint64_t function)
{
    enum {
        LARGEST_GAP = 16384
    };
    if (plan->is_whole_module)
        return (struct address_range){module->start, module->end - module->start};
    struct region_span run = {function, function};
    for (const struct region_span *span = plan->code.items; span < plan->code.items + plan->code.count; span++) {
        bool is_apart = span == plan->code.items || span->start > run.end + LARGEST_GAP;
        if (is_apart && span->start > function)
            break;
        run = (struct region_span){is_apart ? span->start : run.start, span->end};
    }
    return (struct address_range){module->map->l_addr + run.start, run.end - run.start};
}

static enum patch_result patch_entries(const struct loaded_object *module, const struct region_allocator_plan *plan,
                                       struct patched *patched, unsigned index, bool comes_first)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct region_entry_plan *entry = &plan->entries[i];
        patched->contexts[i] = (struct entry_hook){
            .allocator = &allocators.items[index], .signature = entry->signature, .allocator_index = (uint8_t)index};
        if (entry->signature.action == REGION_FREE)
            patched->contexts[i].nearby_code = code_near(module, plan, entry->patch.function);
        if (entry->signature.action < REGION_MMAP)
            patched->hooks[count++] = hooks_patched_choose(&patched->contexts[i], &entry->patch);
        else if (comes_first)
            patched->hooks[count++] = mapping_hook(entry);
    }
    return patcher_apply(module, patched->hooks, count);
}

/* The hooks on malloc() and its kin have counted a call already, so they go straight to the trampolines. */
static void bypass_patches(const struct patched *patched, const struct region_allocator_plan *plan)
{
    for (size_t i = 0; i < plan->entry_count; i++) {
        uintptr_t function = patched->parts.bias + plan->entries[i].patch.function;
#define BYPASS(name)                                                                           \
    if ((uintptr_t)malloc_allocator.entries.name == function && patched->contexts[i].original) \
        malloc_allocator.entries.name = (__typeof__(name) *)(void (*)(void))patched->contexts[i].original;
        ALLOCATOR_ENTRIES(BYPASS)
#undef BYPASS
    }
}

static unsigned find_place(void)
{
    for (unsigned index = 1; index < allocators.count; index++)
        if (places[index].is_free)
            return index;
    return allocators.count;
}

/* Returns NULL, or the reason why it failed. */
static const char *add(const struct loaded_object *module, const struct region_allocator_plan *plan, unsigned index,
                       bool comes_first)
{
    if (index == MOST_ALLOCATORS)
        return "the process has too many allocators";
    struct patched *patched = places[index].memory ? places[index].memory : private_alloc(sizeof *patched);
    places[index].memory = patched;
    enum patch_result result = patched ? patch_entries(module, plan, patched, index, comes_first) : PATCH_NO_ROOM;
    if (result != PATCH_DONE)
        return patch_result_text(result);
    struct allocator *allocator = &allocators.items[index];
    describe(allocator, module, plan, &patched->parts);
    allocator->spacing_bits = WORD_SPACING_BITS;
    /* Blocks of the allocator that had this place may remain, and the new one must not be asked about them. */
    if (places[index].is_free)
        allocator->usable_size = USABLE_SIZE_UNKNOWN;
    places[index].module_start = module->start;
    places[index].is_free = false;
    if (index == 0)
        bypass_patches(patched, plan);
    if (index == allocators.count)
        __atomic_store_n(&allocators.count, index + 1, __ATOMIC_RELEASE);
    return NULL;
}

void patched_allocators_add(const struct loaded_object *module, const struct region_allocator_plan *plan, bool is_late)
{
    bool comes_first = !is_late && plan->defines_malloc && dynsym_first("malloc").module == module->map;
    bool is_next = plan->defines_malloc && module->map == malloc_allocator.module;
    /* An unknown malloc() that the program's calls do not reach may be anything, such as another tool's wrapper. */
    if (((plan->family == REGION_ALLOCATOR_OTHER || plan->has_only_plain_names) && !comes_first) ||
        !lock_wait(&places_lock))
        return;
    unsigned index = is_next ? 0 : find_place();
    const char *reason = plan->refusal[0] ? plan->refusal : add(module, plan, index, comes_first);
    if (reason)
        refuse(module, plan, comes_first || is_next, reason);
    else
        places[index].is_late = is_late;
    if (!reason && plan->has_only_plain_names)
        refuse(module, plan, true, "its file is stripped, so only its standard functions, such as malloc, were found");
    if (!reason && comes_first) {
        binding.patched_malloc = &allocators.items[index];
        allocators.items[index].is_used = true;
    }
    lock_release(&places_lock);
}

/* ---- Unloading ---- */

/* A leak scan or a hook of another allocator may be reading the description, so it is emptied and not freed. */
static void retire(unsigned index)
{
    struct allocator *allocator = &allocators.items[index];
    allocator->is_used = false;
    allocator->usable_size = USABLE_SIZE_UNKNOWN;
    allocator->code.size = allocator->data.size = 0;
    places[index].memory->parts.code.count = places[index].memory->parts.data.count = 0;
    places[index].is_free = true;
    places[index].is_late = false;
    patcher_forget(places[index].module_start);
}

static void retire_unloaded(uintptr_t replaced_start)
{
    for (unsigned index = 1; index < allocators.count; index++) {
        uintptr_t start = places[index].module_start;
        if (!places[index].is_late || !lock_wait(&places_lock))
            continue;
        if (places[index].is_late && (start == replaced_start || !loaded_object_starts_at(start)))
            retire(index);
        lock_release(&places_lock);
    }
}

void patched_allocators_forget(uintptr_t module_start)
{
    retire_unloaded(module_start);
}

/* Each side counts itself before it looks at the other's count, so one of them sees the other. */
void patched_allocators_before_unload(void)
{
    unloaders++;
    for (unsigned rounds = 0; holders && wait_a_little(&rounds);)
        continue;
}

void patched_allocators_after_unload(void)
{
    retire_unloaded(0);
    if (unloaders)
        unloaders--;
}

void patched_allocators_hold(void)
{
    holders++;
}

void patched_allocators_release(void)
{
    holders--;
}

bool allocator_can_be_asked(const struct allocator *allocator)
{
    return allocator->is_used && !(places[allocator - allocators.items].is_late && unloaders);
}

void patched_allocators_after_fork(void)
{
    lock_release(&places_lock);
    unloaders = holders = 0;
}
