#include "export/flame.h"

void flame_init(struct flame *flame, const struct matching *matching)
{
    *flame = (struct flame){.matching = matching};
    VEC_RESIZE(&flame->nodes, 1);
    VEC_RESIZE(&flame->functions, 1);
    intern_bytes(&flame->names, "all", sizeof "all"); /* with its NUL, so that it differs from a function "all" */
}

void flame_deinit(struct flame *flame)
{
    vec_deinit(&flame->nodes);
    vec_deinit(&flame->functions);
    interner_deinit(&flame->names);
    map_deinit(&flame->children);
}

static uint32_t name_of(struct flame *flame, const struct recording *recording, uint32_t function)
{
    const struct matching *matching = flame->matching;
    uint32_t name =
        intern(&flame->names, matching ? interner_text(&matching->names, matching_names(matching, recording)[function])
                                       : recording->functions[function].name);
    if (name == flame->functions.count)
        VEC_PUSH(&flame->functions, (struct flame_function){recording, function});
    return name;
}

static uint32_t child_of(struct flame *flame, uint32_t parent, uint32_t name)
{
    uint64_t *child = map_slot(&flame->children, map_pair(parent, name), NULL);
    if (!*child) {
        *child = flame->nodes.count;
        VEC_PUSH(&flame->nodes, (struct flame_node){.parent = parent, .name = name});
    }
    return (uint32_t)*child;
}

struct estimate *flame_add(struct flame *flame, const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) bool *is_used = xcalloc(recording->stack_count, sizeof *is_used);
    for (size_t i = 0; i < profile->entry_count; i++)
        for (uint32_t stack = profile->entries[i].stack; !is_used[stack]; stack = recording->stacks[stack].parent)
            is_used[stack] = true;

    CLEANUP(free) uint32_t *names = xcalloc(recording->function_count, sizeof *names);
    CLEANUP(free) uint32_t *nodes = xcalloc(recording->stack_count, sizeof *nodes);
    for (uint32_t stack = 1; stack < recording->stack_count; stack++) {
        if (!is_used[stack])
            continue;
        uint32_t function = stack_frame(recording, stack)->function;
        if (!names[function])
            names[function] = name_of(flame, recording, function);
        nodes[stack] = child_of(flame, nodes[recording->stacks[stack].parent], names[function]);
    }
    struct estimate *weights = xcalloc(flame->nodes.count, sizeof *weights);
    for (size_t i = 0; i < profile->entry_count; i++)
        estimate_add(&weights[nodes[profile->entries[i].stack]], profile->entries[i].weight);
    return weights;
}
