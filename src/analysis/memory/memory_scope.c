#include "analysis/memory/memory_scope.h"

#include "analysis/names/run_names.h"
#include "base/files.h"

struct error *memory_scope_init(struct memory_scope *scope, const struct recording *recording,
                                const struct selection *selection)
{
    *scope = (struct memory_scope){.recording = recording, .selection = selection ? *selection : (struct selection){0}};
    struct selection by_site = scope->selection;
    by_site.charge = CHARGE_SITE;
    scope->selection.charge = CHARGE_LEAF;
    return filter_create(recording, &by_site, &scope->filter);
}

void memory_scope_deinit(struct memory_scope *scope)
{
    filter_destroy(scope->filter);
}

bool memory_scope_has(const struct memory_scope *scope, enum source source)
{
    for (uint32_t id = 1; id < scope->recording->process_count; id++)
        if (scope->filter->processes[id] && scope->recording->processes[id].sources & 1U << source)
            return true;
    return false;
}

char *describe_site(const struct recording *recording, uint32_t stack)
{
    const struct frame *frame = stack_frame(recording, stack);
    const struct function *function = stack_function(recording, stack);
    if (frame->file)
        return xformat("%s (%s:%u)", function->name, path_basename(recording->files[frame->file]), frame->line);
    if (function->kind == FUNCTION_NAMED && frame->module)
        return xformat("%s (%s)", function->name, module_run_name(recording, frame->module));
    return xstrdup(function->name);
}
