#include "analysis/memory/retained.h"

#include <fnmatch.h>

#include "analysis/names/abbreviate.h"
#include "base/files.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"
#include "store/retained_names.h"

enum {
    NAMED_OWNERS = 3
};

/* ---- Sites ---- */

/* A function may be given without its scope or its template arguments. */
static bool is_function(const char *wanted, const char *name)
{
    CLEANUP(free) char *bare = xformat("%.*s", (int)strcspn(name, "<"), name);
    CLEANUP(free) char *scoped = xformat("*::%s", wanted);
    return abbreviation_fits(wanted, name) || fnmatch(wanted, name, 0) == 0 || fnmatch(wanted, bare, 0) == 0 ||
           fnmatch(scoped, bare, 0) == 0;
}

static bool is_site(const struct recording *recording, const struct frame *frame, const char *wanted)
{
    const char *name = recording->functions[frame->function].short_name;
    if (!text_starts_with(name, RETAINED_SITE_PREFIX) || !text_ends_with(name, "]"))
        return false;
    name += strlen(RETAINED_SITE_PREFIX);
    CLEANUP(free) char *function = xformat("%.*s", (int)strlen(name) - 1, name);
    CLEANUP(free) char *place = xformat("/%s:%u", recording->files[frame->file], frame->line);
    CLEANUP(free) char *wanted_place = xformat("/%s", wanted);
    return is_function(wanted, function) || text_ends_with(place, wanted_place);
}

static void keep_site(struct profile *profile, const char *site)
{
    size_t kept = 0;
    profile->total.value = 0;
    for (size_t i = 0; i < profile->entry_count; i++) {
        struct profile_entry entry = profile->entries[i];
        if (is_site(profile->recording, stack_frame(profile->recording, entry.stack), site)) {
            profile->entries[kept++] = entry;
            estimate_add(&profile->total, entry.weight);
        }
    }
    profile->entry_count = kept;
    profile->whole = profile->total.value;
}

/* ---- The tree ---- */

/* The steps in the order in which they were found, where a parent comes before its children. */
struct draft {
    VEC(struct retained_step) steps;
    struct map children; /* by parent and source line */
    uint32_t *step_of_stack;
    VEC(uint32_t) path;
};

static struct retained_step *step_of(struct draft *draft, const struct recording *recording, uint32_t stack)
{
    for (; stack && !draft->step_of_stack[stack]; stack = recording->stacks[stack].parent)
        VEC_PUSH(&draft->path, stack);
    uint32_t step = draft->step_of_stack[stack];
    while (draft->path.count) {
        stack = VEC_POP(&draft->path);
        uint64_t *child = map_slot(&draft->children, map_pair(step, stack_frame(recording, stack)->source_line), NULL);
        if (!*child) {
            *child = draft->steps.count;
            draft->steps.items[step].child_count++;
            VEC_PUSH(&draft->steps,
                     (struct retained_step){step, draft->steps.items[step].depth + 1, recording->stacks[stack].frame});
        }
        step = draft->step_of_stack[stack] = (uint32_t)*child;
    }
    return &draft->steps.items[step];
}

static int by_parent_and_size(const void *left, const void *right)
{
    const struct retained_step *a = *(struct retained_step *const *)left, *b = *(struct retained_step *const *)right;
    return COMPARE(a->parent, b->parent) ?: COMPARE(b->bytes, a->bytes) ?: COMPARE(a->frame, b->frame);
}

/* In the draft, `end` counts the steps below each. */
static void sum_and_order(struct retained *retained, struct draft *draft)
{
    size_t count = draft->steps.count;
    CLEANUP(vec_deinit) VEC(struct retained_step *) sorted = {0};
    for (struct retained_step *step = draft->steps.items + count - 1; step > draft->steps.items; step--) {
        struct retained_step *parent = &draft->steps.items[step->parent];
        parent->bytes = wrapping_add(parent->bytes, step->bytes);
        parent->blocks = wrapping_add(parent->blocks, step->blocks);
        parent->end += step->end + 1;
        VEC_PUSH(&sorted, step);
    }
    VEC_SORT(&sorted, by_parent_and_size);
    VEC_RESIZE(&retained->steps, count);
    retained->steps.items[0] = draft->steps.items[0];
    retained->steps.items[0].end = 1;
    CLEANUP(free) uint32_t *position = xcalloc(count, sizeof *position);
    VEC_FOREACH (next, &sorted) {
        struct retained_step step = **next;
        step.parent = position[step.parent];
        uint32_t *room = &retained->steps.items[step.parent].end, at = position[*next - draft->steps.items] = *room;
        *room += step.end + 1;
        step.end = at + 1;
        retained->steps.items[at] = step;
    }
}

static void build_tree(struct retained *retained, const struct profile *blocks)
{
    const struct recording *recording = retained->recording;
    const struct profile *bytes = retained->profile;
    struct draft draft = {.step_of_stack = xcalloc(recording->stack_count, sizeof(uint32_t))};
    VEC_PUSH(&draft.steps, (struct retained_step){0});
    for (size_t i = 0; i < bytes->entry_count; i++) {
        struct retained_step *step = step_of(&draft, recording, bytes->entries[i].stack);
        step->own_bytes = step->bytes = wrapping_add(step->bytes, bytes->entries[i].weight.value);
    }
    for (size_t i = 0; i < blocks->entry_count; i++) {
        struct retained_step *step = step_of(&draft, recording, blocks->entries[i].stack);
        step->blocks = wrapping_add(step->blocks, blocks->entries[i].weight.value);
    }
    sum_and_order(retained, &draft);
    vec_deinit(&draft.steps);
    vec_deinit(&draft.path);
    map_deinit(&draft.children);
    free(draft.step_of_stack);
}

struct error *retained_read(const struct recording *recording, const struct selection *selection, const char *site,
                            struct retained **out)
{
    CLEANUP(retained_destroy) struct retained *retained = xcalloc(1, sizeof *retained);
    CLEANUP(profile_destroy) struct profile *blocks = NULL;
    retained->recording = recording;
    TRY(profile_read(recording, selection, METRIC_RETAINED, &retained->profile));
    TRY(profile_read(recording, selection, METRIC_RETAINED_BLOCKS, &blocks));
    if (site) {
        keep_site(retained->profile, site);
        keep_site(blocks, site);
    }
    build_tree(retained, blocks);
    *out = TAKE(retained);
    return NULL;
}

void retained_destroy(struct retained *retained)
{
    if (!retained)
        return;
    profile_destroy(retained->profile);
    vec_deinit(&retained->steps);
    free(retained);
}

const char *retained_name(const struct retained *retained, uint32_t step)
{
    const struct recording *recording = retained->recording;
    return step ? recording->functions[recording->frames[retained->steps.items[step].frame].function].short_name : "";
}

const char *retained_kind(const struct retained *retained, uint32_t step)
{
    const char *name = retained_name(retained, step);
    uint32_t parent = retained->steps.items[step].parent;
    if (text_equal(name, RETAINED_SHARED))
        return "shared";
    if (!parent)
        return "root";
    if (text_equal(retained_name(retained, parent), RETAINED_SHARED))
        return "owners";
    if (text_starts_with(name, RETAINED_SITE_PREFIX))
        return "site";
    return text_starts_with(name, "[class ") || text_starts_with(name, "[shared_ptr ") ? "class" : "field";
}

/* ---- Owners in words ---- */

/* An owner is a root with the fields that follow it directly. */
static bool continues_owner(const struct retained *retained, uint32_t step)
{
    const char *kind = retained_kind(retained, step);
    return !text_equal(kind, "site") && !text_equal(kind, "class");
}

static void put_path(struct buffer *text, const struct retained *retained, uint32_t step)
{
    CLEANUP(vec_deinit) VEC(uint32_t) path = {0};
    for (; step; step = retained->steps.items[step].parent)
        VEC_PUSH(&path, step);
    for (bool is_first = true; path.count; is_first = false) {
        const char *name = retained_name(retained, VEC_POP(&path));
        buffer_printf(text, "%s%s", is_first ? "" : *name == '[' ? " " : ".", name);
    }
}

struct error *retained_describe_owners(const struct recording *recording, const struct selection *selection,
                                       uint32_t site, char **out)
{
    const struct frame *frame = stack_frame(recording, site);
    CLEANUP(free)
    char *place = frame->file ? xformat("%s:%u", path_basename(recording->files[frame->file]), frame->line)
                              : xstrdup(stack_function(recording, site)->short_name);
    CLEANUP(retained_destroy) struct retained *retained = NULL;
    TRY(retained_read(recording, selection, place, &retained));
    const struct retained_step *steps = retained->steps.items;
    CLEANUP(free) int64_t *held = xcalloc(retained->steps.count, sizeof *held);
    for (uint32_t step = 1; step < retained->steps.count;) {
        bool continues = continues_owner(retained, step);
        if (!continues)
            held[steps[step].parent] = wrapping_add(held[steps[step].parent], steps[step].bytes);
        step = continues ? step + 1 : steps[step].end;
    }
    struct buffer text = {0};
    for (int i = 0; i < NAMED_OWNERS; i++) {
        uint32_t largest = 0;
        for (uint32_t step = 1; step < retained->steps.count; step++)
            largest = held[step] > held[largest] ? step : largest;
        if (!largest || held[largest] < steps[0].bytes / 20)
            break;
        buffer_puts(&text, i ? ", " : "");
        put_path(&text, retained, largest);
        buffer_printf(&text, " (%s)", format_size(held[largest]).text);
        held[largest] = 0;
    }
    *out = text.data;
    return NULL;
}
