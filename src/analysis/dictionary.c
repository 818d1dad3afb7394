/* Loads a recording's names and stacks. Inlined calls become stacks of their own, and what is equal is merged. */
#include <inttypes.h>

#include "analysis/names/run_names.h"
#include "analysis/names/system_call.h"
#include "analysis/recording_index.h"
#include "base/text.h"
#include "store/read_code.h"

static uint32_t number_place(struct recording_index *index, uint32_t first, uint32_t second)
{
    uint64_t *place = map_slot(&index->places, map_pair(first, second), NULL);
    if (!*place)
        *place = index->places.count;
    return (uint32_t)*place;
}

static uint32_t add_function(struct recording *recording, struct function function)
{
    struct recording_index *index = recording->index;
    uint32_t id = functions_add(recording, function);
    VEC_RESIZE(&index->system_call_roles, recording->function_count);
    if (function.module)
        index->system_call_roles.items[id] = system_call_role(&function, &recording->modules[function.module]);
    return id;
}

static uint32_t add_frame(struct recording *recording, struct frame frame)
{
    struct recording_index *index = recording->index;
    uint64_t key = map_pair(frame.function, number_place(index, frame.file, frame.line));
    uint64_t *line = map_slot(&index->source_line_ids, key, NULL);
    if (!*line)
        *line = RECORDING_APPEND(recording, source_lines, source_line_count, {frame.function, frame.file, frame.line});
    frame.source_line = (uint32_t)*line;
    return RECORDING_APPEND(recording, frames, frame_count, frame);
}

static uint32_t append_stack(struct recording *recording, uint32_t parent, uint32_t frame)
{
    VEC_PUSH(&recording->index->links, {0});
    return RECORDING_APPEND(recording, stacks, stack_count, {parent, frame});
}

/* Most stacks have few children, and a short list finds those faster than a large hash table. */
uint32_t dictionary_add_stack(struct recording *recording, uint32_t parent, uint32_t frame)
{
    enum {
        LISTED_CHILDREN = 4
    };
    struct recording_index *index = recording->index;
    uint32_t first = index->links.items[parent].first_child;
    unsigned listed = 0;
    for (uint32_t child = first; child; child = index->links.items[child].next_sibling, listed++)
        if (recording->stacks[child].frame == frame)
            return child;
    if (listed < LISTED_CHILDREN) {
        uint32_t child = append_stack(recording, parent, frame);
        index->links.items[child].next_sibling = first;
        index->links.items[parent].first_child = child;
        return child;
    }
    uint64_t *id = map_slot(&index->stack_ids, map_pair(parent, frame), NULL);
    if (!*id)
        *id = append_stack(recording, parent, frame);
    return (uint32_t)*id;
}

uint32_t dictionary_add_marker(struct recording *recording, const char *name)
{
    uint32_t function = add_function(recording, (struct function){.name = name, .kind = FUNCTION_MARKER});
    functions_assign_names(recording);
    return dictionary_add_stack(recording, 0, add_frame(recording, (struct frame){.function = function}));
}

void dictionary_init(struct recording *recording)
{
    struct recording_index *index = recording->index;
    RECORDING_APPEND(recording, files, file_count, "");
    RECORDING_APPEND(recording, functions, function_count, {.name = "", .short_name = "", .kind = FUNCTION_MARKER});
    RECORDING_APPEND(recording, source_lines, source_line_count, {0});
    RECORDING_APPEND(recording, frames, frame_count, {0});
    append_stack(recording, 0, 0);
    dictionary_add_marker(recording, "[no stack]");    /* STACK_NONE */
    dictionary_add_marker(recording, "[no own code]"); /* STACK_FOREIGN */
    VEC_PUSH(&index->stored_files, 0);
    VEC_PUSH(&index->stored_functions, 0);
    VEC_PUSH(&index->stored_locations, 0);
    VEC_PUSH(&index->stored_stacks, 0);
}

static struct error *load_file(const char *stored_path, void *context)
{
    struct recording *recording = context;
    struct recording_index *index = recording->index;
    const char *path = intern_text(&index->outline.strings, stored_path);
    uint64_t *id = map_slot(&index->file_ids, (uintptr_t)path, NULL);
    if (!*id)
        *id = RECORDING_APPEND(recording, files, file_count, path);
    VEC_PUSH(&index->stored_files, (uint32_t)*id);
    return NULL;
}

static struct error *load_function(const struct stored_function *stored, void *context)
{
    struct recording *recording = context;
    struct recording_index *index = recording->index;
    struct function function = {
        .name = *stored->name ? stored->name : "[unknown]",
        .linkage = stored->linkage ? intern_text(&index->outline.strings, stored->linkage) : NULL,
        .module = stored->module,
        .file = index->stored_files.items[stored->file],
        .line = stored->line,
        .kind = stored->module ? FUNCTION_NAMED : FUNCTION_MARKER,
    };
    VEC_PUSH(&index->stored_functions, add_function(recording, function));
    return NULL;
}

static uint32_t add_unnamed_function(struct recording *recording, const struct frame *frame, uint64_t into_function)
{
    const char *module = frame->module ? recording->modules[frame->module].name : "[unknown]";
    CLEANUP(free) char *name = xformat("%s+0x%" PRIx64, module, frame->address - into_function);
    return add_function(recording, (struct function){.name = name, .module = frame->module, .kind = FUNCTION_UNNAMED});
}

static struct error *load_frame(const struct stored_frame *stored, void *context)
{
    struct recording *recording = context;
    struct recording_index *index = recording->index;
    struct frame frame = {
        .function = index->stored_functions.items[stored->function],
        .file = index->stored_files.items[stored->file],
        .line = stored->line,
        .module = stored->module,
        .address = stored->address,
    };
    if (!frame.function)
        frame.function = add_unnamed_function(recording, &frame, stored->into_function);
    if (stored->begins_location)
        VEC_PUSH(&index->stored_locations, recording->frame_count);
    else
        recording->frames[recording->frame_count - 1].is_inlined = true;
    add_frame(recording, frame);
    return NULL;
}

static bool is_hidden(const struct recording *recording, uint32_t parent, uint32_t frame)
{
    const uint8_t *roles = recording->index->system_call_roles.items;
    const struct frame *callee = &recording->frames[frame];
    if (roles[callee->function] == SYSTEM_CALL_NONE)
        return false;
    const struct frame *caller = &recording->frames[recording->stacks[parent].frame];
    return caller->module == callee->module && system_call_hides(roles[caller->function], roles[callee->function]);
}

/* Go does not mark the end of a stack, so a walk that reaches it still counts as incomplete. Every goroutine's stack
 * begins in runtime.goexit, which is how it is recognised. */
static bool begins_goroutine(const struct recording *recording, uint32_t parent, uint32_t frame)
{
    if (!parent || recording->stacks[parent].parent || stack_function(recording, parent)->kind != FUNCTION_MARKER)
        return false;
    const char *name = recording->functions[recording->frames[frame].function].short_name;
    return text_equal(name, "runtime.goexit") || text_equal(name, "runtime.goexit.abi0");
}

/* A stored stack adds one code address to its parent. In memory it adds one frame for each function at that address. */
static struct error *load_stack(uint32_t parent, uint32_t location, void *context)
{
    enum {
        MAX_INLINE_DEPTH = 1024,
        MAX_STACKS = 1 << 28
    };
    struct recording *recording = context;
    struct recording_index *index = recording->index;
    uint32_t stack = index->stored_stacks.items[parent];
    uint32_t innermost = index->stored_locations.items[location], outermost = innermost;
    while (recording->frames[outermost].is_inlined)
        outermost++;
    if (outermost - innermost > MAX_INLINE_DEPTH || recording->stack_count > MAX_STACKS)
        return reader_damaged(recording->reader, "its stacks have more frames than any program's");
    if (begins_goroutine(recording, stack, outermost))
        stack = 0;
    for (uint32_t frame = outermost; frame >= innermost && !is_hidden(recording, stack, frame); frame--)
        stack = dictionary_add_stack(recording, stack, frame);
    VEC_PUSH(&index->stored_stacks, stack);
    return NULL;
}

struct error *dictionary_load(struct recording *recording)
{
    static const struct code_visitor visitor = {load_file, load_function, load_frame, load_stack};
    const struct recording_index *index = recording->index;
    struct code_counts known = {
        .modules = recording->module_count,
        .files = index->stored_files.count,
        .functions = index->stored_functions.count,
        .locations = index->stored_locations.count,
        .stacks = index->stored_stacks.count,
    };
    run_names_find(recording);
    struct error *error = read_code(recording->reader, known, &visitor, recording);
    functions_assign_names(recording);
    /* The shape is kept in step even with a part of the file. */
    CLEANUP(error_free) struct error *unshaped = shape_apply(recording);
    return error ? error : TAKE(unshaped);
}

void dictionary_deinit(struct recording *recording)
{
    struct recording_index *index = recording->index;
    free((void *)recording->files);
    free(recording->functions);
    free(recording->source_lines);
    free(recording->frames);
    free(recording->stacks);
    vec_deinit(&index->stored_files);
    vec_deinit(&index->stored_functions);
    vec_deinit(&index->stored_locations);
    vec_deinit(&index->stored_stacks);
    function_index_deinit(&index->functions);
    vec_deinit(&index->shaped_stacks);
    vec_deinit(&index->tidied_stacks);
    vec_deinit(&index->recorded_stacks);
    vec_deinit(&index->tidied_sites);
    free(index->hidden_functions);
    vec_deinit(&index->run_names);
    vec_deinit(&index->links);
    vec_deinit(&index->system_call_roles);
    map_deinit(&index->file_ids);
    map_deinit(&index->places);
    map_deinit(&index->source_line_ids);
    map_deinit(&index->stack_ids);
}

static uint32_t look_up(const id_table *table, int64_t stored)
{
    return (uint64_t)stored < table->count ? table->items[stored] : 0;
}

uint32_t recording_stack(const struct recording *recording, int64_t stored_stack)
{
    uint32_t stack = look_up(&recording->index->stored_stacks, stored_stack);
    return stack ? stack : STACK_NONE;
}

uint32_t recording_function(const struct recording *recording, int64_t stored_function)
{
    return look_up(&recording->index->stored_functions, stored_function);
}

uint32_t recording_frame(const struct recording *recording, int64_t stored_location)
{
    return look_up(&recording->index->stored_locations, stored_location);
}
