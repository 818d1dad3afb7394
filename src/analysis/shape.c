#include "analysis/shape.h"

#include "analysis/names/own.h"
#include "analysis/names/pattern.h"
#include "analysis/recording_index.h"

const struct shape *recording_shape(const struct recording *recording)
{
    return &recording->index->shape;
}

bool recording_is_shaped(const struct recording *recording)
{
    const struct shape *shape = recording_shape(recording);
    return shape->hide || shape->no_inline || shape->fold_recursion;
}

const char *shape_unmatched(const struct recording *recording)
{
    return recording->index->unmatched_hide;
}

bool function_is_hidden(const struct recording *recording, uint32_t function)
{
    return recording->index->hidden_functions && recording->index->hidden_functions[function];
}

static uint32_t rewritten(const id_table *table, uint32_t stack)
{
    return stack < table->count && table->items[stack] ? table->items[stack] : stack;
}

uint32_t stack_shaped(const struct recording *recording, uint32_t stack)
{
    return rewritten(&recording->index->shaped_stacks, stack);
}

uint32_t stack_tidied(const struct recording *recording, uint32_t stack)
{
    return rewritten(&recording->index->tidied_stacks, stack);
}

uint32_t site_tidied(const struct recording *recording, uint32_t stack)
{
    return rewritten(&recording->index->tidied_sites, stack);
}

bool stack_is_recorded(const struct recording *recording, uint32_t stack)
{
    const struct recording_index *index = recording->index;
    return !index->recorded_stacks.count ||
           (stack < index->recorded_stacks.count && index->recorded_stacks.items[stack]);
}

/* Marks the stacks in use and their callers. Those that an earlier shape has left behind are not among them. */
static bool *find_used(const struct recording *recording, bool are_shaped)
{
    bool *used = xcalloc(recording->stack_count, sizeof *used);
    used[stack_shaped(recording, STACK_NONE)] = true;
    VEC_FOREACH (stack, &recording->index->stored_stacks)
        used[are_shaped ? stack_shaped(recording, *stack) : *stack] = true;
    for (uint32_t id = recording->stack_count - 1; id > 0; id--)
        used[recording->stacks[id].parent] |= used[id];
    return used;
}

/* Gives the stack that has `parent` and the last frame of `stack`. */
static uint32_t move_under(struct recording *recording, uint32_t parent, uint32_t stack)
{
    struct stack old = recording->stacks[stack];
    return old.parent == parent ? stack : dictionary_add_stack(recording, parent, old.frame);
}

/* Gives the callers of the function's earlier call, or all of `callers` if it has none there. */
static uint32_t cut_recursion(const struct recording *recording, uint32_t callers, const struct function *function)
{
    for (uint32_t at = callers; at; at = recording->stacks[at].parent)
        if (stack_function(recording, at)->name_id == function->name_id)
            return recording->stacks[at].parent;
    return callers;
}

static void shape_stacks(struct recording *recording)
{
    struct recording_index *index = recording->index;
    uint32_t count = recording->stack_count;
    const bool *used = index->recorded_stacks.items;
    VEC_RESIZE(&index->shaped_stacks, count);
    uint32_t *shaped = index->shaped_stacks.items;
    for (uint32_t id = 1; id < count; id++) {
        if (!used[id])
            continue;
        const struct frame *frame = stack_frame(recording, id);
        uint32_t callers = shaped[recording->stacks[id].parent];
        if (function_is_hidden(recording, frame->function) || (index->shape.no_inline && frame->is_inlined)) {
            shaped[id] = callers;
            continue;
        }
        if (index->shape.fold_recursion)
            callers = cut_recursion(recording, callers, stack_function(recording, id));
        shaped[id] = move_under(recording, callers, id);
    }
    for (uint32_t id = 1; id < count; id++)
        if (used[id] && !shaped[id])
            shaped[id] = index->hidden_stack;
}

bool *starting_stacks_find(const struct recording *recording, const uint8_t *roles)
{
    bool *is_starting = xcalloc(recording->stack_count, sizeof *is_starting);
    is_starting[0] = true;
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        uint32_t parent = recording->stacks[id].parent;
        enum frame_role role = roles[recording->stacks[id].frame];
        bool is_entry =
            !parent && stack_function(recording, id)->kind == FUNCTION_UNNAMED && stack_is_recorded(recording, id);
        is_starting[id] = role == ROLE_RUNTIME_START || is_entry ||
                          (is_starting[parent] && (role == ROLE_START_UP || role == ROLE_INLINED_STANDARD));
    }
    return is_starting;
}

/* A stack that ends during start-up keeps its last frame, since its cost needs a name. */
static void tidy_stacks(struct recording *recording)
{
    uint32_t count = recording->stack_count;
    CLEANUP(free) bool *used = find_used(recording, true);
    CLEANUP(free) uint8_t *roles = frame_roles_find(recording);
    CLEANUP(free) bool *is_starting = starting_stacks_find(recording, roles);
    VEC_RESIZE(&recording->index->tidied_stacks, count);
    uint32_t *tidied = recording->index->tidied_stacks.items;
    VEC_RESIZE(&recording->index->tidied_sites, count);
    uint32_t *sites = recording->index->tidied_sites.items;
    CLEANUP(free) uint32_t *work = xcalloc(count, sizeof *work); /* a stack's frames of ROLE_WORK alone */
    for (uint32_t id = 1; id < count; id++) {
        if (!used[id])
            continue;
        uint32_t parent = recording->stacks[id].parent;
        enum frame_role role = roles[recording->stacks[id].frame];
        enum function_kind kind = stack_function(recording, id)->kind;
        if (role == ROLE_INLINED_STANDARD && parent)
            tidied[id] = tidied[parent];
        else if (is_starting[id] || (is_starting[parent] && kind != FUNCTION_MARKER))
            tidied[id] = move_under(recording, 0, id);
        else
            tidied[id] = move_under(recording, tidied[parent], id);
        bool is_work = role == ROLE_WORK && !is_starting[id];
        uint32_t callers = is_starting[id] ? 0 : work[parent];
        sites[id] = is_work && callers != tidied[parent] ? move_under(recording, callers, id) : tidied[id];
        work[id] = is_work ? sites[id] : callers;
    }
}

struct error *shape_apply(struct recording *recording)
{
    struct recording_index *index = recording->index;
    index->shaped_stacks.count = index->tidied_stacks.count = index->tidied_sites.count = 0;
    index->unmatched_hide = NULL;
    free(TAKE(index->hidden_functions));
    if (index->shape.hide) {
        if (!index->hidden_stack)
            index->hidden_stack = dictionary_add_marker(recording, "[hidden]");
        TRY(patterns_match(recording, index->shape.hide, false, &index->hidden_functions, &index->unmatched_hide));
    }
    if (recording_is_shaped(recording) || index->shape.tidies || index->recorded_stacks.count) {
        free(index->recorded_stacks.items);
        index->recorded_stacks.items = find_used(recording, false);
        index->recorded_stacks.count = index->recorded_stacks.capacity = recording->stack_count;
    }
    if (recording_is_shaped(recording))
        shape_stacks(recording);
    if (index->shape.tidies)
        tidy_stacks(recording);
    return NULL;
}

struct error *recording_reshape(struct recording *recording, const struct shape *shape)
{
    recording->index->shape = *shape;
    return shape_apply(recording);
}
