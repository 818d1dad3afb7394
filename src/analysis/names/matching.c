#include "analysis/names/matching.h"

#include "analysis/names/functions.h"
#include "base/closures.h"
#include "base/demangle.h"
#include "base/rust_name.h"
#include "base/text.h"

/* One function of one recording. Names are ids in the matching's `names`. */
struct member {
    uint32_t family, recording, line, function;
    uint32_t name; /* at first the short one, and in the end the common one */
};

struct family {
    struct matching *matching;
    struct member *first, *end; /* ordered by recording, and then by line */
};

static const struct function *function_of(const struct matching *matching, const struct member *member)
{
    return &matching->recordings.items[member->recording].recording->functions[member->function];
}

/* Format 1 has Rust's names as the demangler writes them. */
static char *respell_old_name(const struct recording *recording, const struct function *function)
{
    bool is_rust =
        mangling_is_rust(mangling_of(function->linkage)) || text_ends_with(recording->files[function->file], ".rs");
    return is_rust && functions_are_merged(recording) ? rust_name(function->short_name, function->linkage) : NULL;
}

static struct member make_member(struct matching *matching, uint32_t index, uint32_t id, bool all_are_merged)
{
    const struct recording *recording = matching->recordings.items[index].recording;
    const struct function *function = &recording->functions[id];
    CLEANUP(free) char *respelled = all_are_merged ? NULL : respell_old_name(recording, function);
    const char *name = respelled ? respelled : function->short_name;
    CLEANUP(free) char *shared = all_are_merged ? NULL : closure_shared_name(name);
    struct member member = {.recording = index, .line = function->line, .function = id};
    member.name = intern(&matching->names, name);
    member.family = shared ? intern(&matching->names, shared) : member.name;
    return member;
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    if (a->family != b->family)
        return COMPARE(a->family, b->family);
    return a->recording != b->recording ? COMPARE(a->recording, b->recording) : COMPARE(a->line, b->line);
}

static void give_one_name(const struct family *family)
{
    uint32_t name = family->first->name;
    for (const struct member *member = family->first; member < family->end; member++)
        name = member->name == name ? name : member->family;
    for (struct member *member = family->first; member < family->end; member++)
        member->name = name;
}

static void give_signatures(const struct family *family)
{
    for (struct member *member = family->first; member < family->end; member++) {
        const struct function *function = function_of(family->matching, member);
        CLEANUP(free) char *signature = linkage_signature(function->linkage);
        if (signature)
            member->name = intern(&family->matching->names, signature);
    }
}

/* Whether two recordings have the same members under other names: as many, at the same distances from each other, and
 * with a name that the reference lacks. That happens when a closure is added above them, and with clang even when it
 * is added to another function. */
static bool were_renamed(const struct member *members, const struct member *reference, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (members[i].line == members[i - 1].line ||
            members[i].line - members[0].line != reference[i].line - reference[0].line)
            return false;
    CLEANUP(map_deinit) struct map known = {0};
    for (size_t i = 0; i < count; i++)
        map_put(&known, reference[i].name, 1);
    for (size_t i = 0; i < count; i++)
        if (!map_find(&known, members[i].name))
            return count > 1;
    return false;
}

static void follow_renaming(const struct family *family)
{
    struct member *reference = family->end - 1;
    while (reference > family->first && reference[-1].recording == reference->recording)
        reference--;
    size_t count = (size_t)(family->end - reference);
    for (struct member *start = family->first, *end = start; start < reference; start = end) {
        while (end->recording == start->recording)
            end++;
        if ((size_t)(end - start) == count && were_renamed(start, reference, count))
            for (size_t i = 0; i < count; i++)
                start[i].name = reference[i].name;
    }
}

static void name_family(const struct family *family)
{
    bool has_closures = false, has_overloads = false;
    bool lacks_numbers = false, lacks_signatures = false; /* some member may stand for several functions */
    for (const struct member *member = family->first; member < family->end; member++) {
        const struct function *function = function_of(family->matching, member);
        has_closures |=
            member > family->first && member[-1].recording == member->recording && member[-1].name != member->name;
        has_overloads |= function->name != function->short_name;
        lacks_numbers |= member->name == member->family;
        lacks_signatures |= functions_are_merged(family->matching->recordings.items[member->recording].recording);
    }
    if (has_overloads && !lacks_signatures) {
        give_signatures(family);
        follow_renaming(family);
    } else if (has_closures && !lacks_numbers) {
        follow_renaming(family);
    } else {
        give_one_name(family);
    }
}

void matching_init(struct matching *matching, const struct recording *const *recordings, size_t count)
{
    *matching = (struct matching){0};
    intern(&matching->names, "");
    bool all_are_merged = true;
    for (size_t i = 0; i < count; i++) {
        VEC_PUSH(&matching->recordings, {recordings[i], xcalloc(recordings[i]->function_count, sizeof(uint32_t))});
        all_are_merged &= functions_are_merged(recordings[i]);
    }
    CLEANUP(vec_deinit) VEC(struct member) members = {0};
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t id = 1; id < recordings[i]->function_count; id++)
            VEC_PUSH(&members, make_member(matching, i, id, all_are_merged));
    VEC_SORT(&members, compare_members);
    for (size_t first = 0, end = 0; first < members.count; first = end) {
        while (end < members.count && members.items[end].family == members.items[first].family)
            end++;
        name_family(&(struct family){matching, members.items + first, members.items + end});
    }
    VEC_FOREACH (member, &members)
        matching->recordings.items[member->recording].name_of_function[member->function] = member->name;
}

void matching_deinit(struct matching *matching)
{
    VEC_FOREACH (matched, &matching->recordings)
        free(matched->name_of_function);
    vec_deinit(&matching->recordings);
    interner_deinit(&matching->names);
}

const uint32_t *matching_names(const struct matching *matching, const struct recording *recording)
{
    const struct matched_recording *matched = matching->recordings.items;
    while (matched->recording != recording)
        matched++;
    return matched->name_of_function;
}
