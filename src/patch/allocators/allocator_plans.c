#include "patch/allocators/allocator_plans.h"

#include "base/files.h"
#include "base/text.h"
#include "patch/allocators/extent.h"
#include "patch/plan.h"

PRINTF_LIKE(2) static void refuse(struct region_allocator_plan *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(plan->refusal, sizeof plan->refusal, format, arguments);
    va_end(arguments);
    plan->entry_count = 0;
}

/* One entry that cannot be patched would make every count wrong, so then none is. */
static void plan_entries(struct code *code, const struct found_allocator *allocator, struct region_allocator_plan *plan)
{
    size_t count = allocator->entries.count;
    CLEANUP(free) struct function_plan *functions = xcalloc(count, sizeof *functions);
    for (size_t i = 0; i < count; i++)
        functions[i].address = allocator->entries.items[i].address;
    plan_functions(code, functions, count);
    for (size_t i = 0; i < count; i++) {
        const struct found_entry *entry = &allocator->entries.items[i];
        const char *refusal = functions[i].refusal;
        if (!refusal && !plan_allows_plain_hook(code, &functions[i]))
            refusal = "it is so simple that its callers may have inlined it, or rely on the registers that it spares";
        if (!refusal && plan->entry_count == REGION_MOST_ENTRIES)
            refusal = "the allocator has too many entries";
        if (!refusal) {
            plan->entries[plan->entry_count++] = (struct region_entry_plan){entry->signature, functions[i].patch};
        } else if (!entry->is_optional) {
            refuse(plan, "%s cannot be patched, because %s", entry->name, refusal);
            return;
        }
    }
}

static int compare_entries(const void *first, const void *second)
{
    return COMPARE(((const struct found_entry *)first)->address, ((const struct found_entry *)second)->address);
}

static void plan_allocator(struct code *code, const struct allocator_search *search, struct found_allocator *allocator,
                           struct region_allocator_plan *plan)
{
    VEC_SORT(&allocator->entries, compare_entries); /* Then patches on one page follow each other. */
    const char *inlined_into = NULL;
    if (!plan->is_whole_module) {
        extent_measure(code, search, allocator, plan);
        inlined_into = extent_find_inlining(code, search, allocator, plan);
    }
    if (inlined_into)
        refuse(plan, "it has been inlined into %s", inlined_into);
    else
        plan_entries(code, allocator, plan);
}

bool allocator_plans_make(struct elf_file *file, struct elf_file *debug, struct buffer *plans)
{
    CLEANUP(allocator_search_deinit) struct allocator_search search;
    allocator_search_init(&search, file, debug);
    if (!search.allocators.count)
        return true;
    CLEANUP(code_deinit) struct code code;
    CLEANUP(error_free) struct error *error = code_init(&code, file, debug);
    if (!error)
        extent_claim_operators(&code, &search);

    VEC_FOREACH (allocator, &search.allocators) {
        const char *library = allocator->family->library;
        CLEANUP(free) struct region_allocator_plan *plan = xcalloc(1, sizeof *plan);
        plan->kind = REGION_PLAN_ALLOCATOR;
        plan->family = allocator->family->id;
        plan->defines_malloc = allocator->defines_malloc;
        plan->has_only_plain_names = allocator->has_only_plain_names;
        plan->is_whole_module = library && file->path && text_starts_with(path_basename(file->path), library);
        memcpy(plan->controls, allocator->controls, sizeof plan->controls);
        if (error)
            refuse(plan, "%s", error->message);
        else
            plan_allocator(&code, &search, allocator, plan);
        buffer_append(plans, plan, region_allocator_plan_size(plan));
    }
    return !error;
}
