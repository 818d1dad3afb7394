/* Decides which suppression applies to a leak. */
#include "base/leak_suppressions.h"

#include <fnmatch.h>

#include "base/closures.h"
#include "base/demangle.h"
#include "base/hash.h"
#include "base/text.h"

void suppression_matcher_deinit(struct suppression_matcher *matcher)
{
    vec_deinit(&matcher->frames);
    map_deinit(&matcher->name_of_frame);
}

/* ---- LeakSanitizer's patterns, each of which may match any one frame ---- */

bool suppression_matches(const char *pattern, const char *text)
{
    if (!text || !*text)
        return false;
    bool at_start = *pattern == '^';
    pattern += at_start;
    for (;;) {
        size_t length = strcspn(pattern, "*$"), left = strlen(text);
        if (pattern[length] == '$')
            return (at_start ? left == length : left >= length) && memcmp(text + left - length, pattern, length) == 0;
        const char *found = memmem(text, left, pattern, length);
        if (!found || (at_start && found != text))
            return false;
        if (!pattern[length])
            return true;
        text = found + length;
        pattern += length + 1;
        at_start = false;
    }
}

static const char *first_matching(const struct suppressions *suppressions, const char *const *texts, size_t count)
{
    VEC_FOREACH (suppression, &suppressions->items)
        for (size_t i = 0; i < count && !suppression->frames.count; i++)
            if (suppression_matches(suppression->name, texts[i]))
                return suppression->name;
    return NULL;
}

/* LeakSanitizer shows a function with its return type and parameters. The shorter names that Sonde shows match too. */
static const char *match_frame(struct suppression_matcher *matcher, const struct suppression_frame *frame)
{
    uint64_t key = hash_combine(hash_combine(hash_u64((uintptr_t)frame->module), (uintptr_t)frame->file),
                                (uintptr_t)(frame->linkage ? frame->linkage : frame->function));
    bool is_new;
    uint64_t *known = map_slot(&matcher->name_of_frame, key, &is_new);
    if (is_new) {
        CLEANUP(free) char *whole = demangle_in_full(frame->linkage);
        CLEANUP(free) char *bare = demangle_name(frame->linkage);
        CLEANUP(free) char *shared = frame->function ? closure_shared_name(frame->function) : NULL;
        /* Where a function has no symbol, its linkage name is its signature in plain text. */
        const char *plain = mangling_of(frame->linkage) == MANGLING_NONE ? frame->linkage : NULL;
        const char *texts[] = {whole, bare, plain, frame->function, shared, frame->file, frame->module};
        *known = (uintptr_t)first_matching(matcher->suppressions, texts, COUNT_OF(texts));
    }
    return (const char *)(uintptr_t)*known;
}

/* LeakSanitizer's stacks begin with its own copy of the allocator's function. */
static const char *match_outside_frames(const struct suppressions *suppressions, const struct suppression_leak *leak)
{
    CLEANUP(free) char *operator_name = demangle_in_full(leak->entry);
    CLEANUP(free) char *interceptor = leak->entry && !operator_name ? xformat("__interceptor_%s", leak->entry) : NULL;
    const char *texts[] = {operator_name ? operator_name : leak->entry, interceptor,
                           leak->has_unknown_module ? "<unknown module>" : NULL};
    return first_matching(suppressions, texts, COUNT_OF(texts));
}

/* ---- Valgrind's suppressions, which match a stack from its innermost frame on ---- */

static bool glob_fits(const char *glob, const char *text)
{
    return fnmatch(glob, text ? text : "???", FNM_NOESCAPE) == 0;
}

/* Valgrind takes its names from the symbol table, where they may end in a version or in the mark of a compiler's copy,
 * as in "pthread_create@@GLIBC_2.34" and "parse.constprop.0". It gives an inlined function its name without scopes. Of
 * glibc's aliases, such as "__strdup" and "strdup", it takes the shortest. */
static bool function_fits(const char *glob, const struct suppression_frame *frame)
{
    static const char *const endings[] = {"@", ".constprop", ".isra", ".part", ".cold", ".lto_priv"};
    size_t length = strlen(glob);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (strstr(glob, endings[i]))
            length = MIN(length, (size_t)(strstr(glob, endings[i]) - glob));
    CLEANUP(free) char *plain = xstrndup(glob, length);
    const char *name = frame->function;
    if (!name)
        return glob_fits(glob, NULL);
    if (text_equal(glob, "(below main)"))
        return text_starts_with(name, "__libc_start_");
    const char *unscoped = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    const char *alias = name + (text_starts_with(name, "__GI_") ? strlen("__GI_") : 0);
    alias += text_starts_with(alias, "__") ? strlen("__") : 0;
    return glob_fits(plain, frame->linkage ? frame->linkage : name) || glob_fits(plain, name) ||
           glob_fits(plain, alias) || glob_fits(plain, unscoped);
}

static bool frame_fits(const struct frame_pattern *pattern, const struct suppression_frame *frame)
{
    const char *file = frame->file && strrchr(frame->file, '/') ? strrchr(frame->file, '/') + 1 : frame->file;
    if (pattern->kind == FRAME_SOURCE)
        return glob_fits(pattern->glob, file) && (!pattern->line || pattern->line == frame->line);
    return pattern->kind == FRAME_MODULE ? glob_fits(pattern->glob, frame->module)
                                         : function_fits(pattern->glob, frame);
}

/* The stack as valgrind would show it: one or two frames of its own allocator, and then the program's. */
struct valgrind_stack {
    const char *entries[2];
    size_t entry_count;
    const struct suppression_matcher *matcher;
};

static bool fits_at(const struct frame_pattern *pattern, const struct valgrind_stack *stack, size_t depth)
{
    if (depth >= stack->entry_count)
        return frame_fits(pattern, &stack->matcher->frames.items[depth - stack->entry_count]);
    return frame_fits(pattern,
                      &(struct suppression_frame){.function = stack->entries[depth],
                                                  .file = "vg_replace_malloc.c",
                                                  .module = "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so",
                                                  .line = pattern->line});
}

/* When a frame does not fit, the latest "..." takes one frame more, and the search goes on from there. */
static bool stack_fits(const struct suppression *suppression, const struct valgrind_stack *stack)
{
    size_t count = stack->entry_count + stack->matcher->frames.count, after_dots = 0, dots_end = 0;
    for (size_t at = 0, depth = 0; at < suppression->frames.count;) {
        const struct frame_pattern *pattern = &suppression->frames.items[at];
        if (pattern->kind == FRAME_ANY_NUMBER) {
            after_dots = ++at;
            dots_end = depth;
        } else if (depth < count && fits_at(pattern, stack, depth)) {
            at++;
            depth++;
        } else if (after_dots && depth < count) {
            at = after_dots;
            depth = ++dots_end;
        } else {
            return false;
        }
    }
    return true;
}

/* Valgrind's realloc may call its malloc, and its other functions its memalign. Its versions differ in which of the two
 * frames they show. It calls one block of a lost cycle definitely lost, where Sonde calls them all indirect. */
static bool valgrind_matches(const struct suppression *suppression, const struct suppression_matcher *matcher,
                             const struct suppression_leak *leak)
{
    if (!(suppression->takes_definite && (leak->is_direct || leak->is_in_cycle)) &&
        !(suppression->takes_indirect && !leak->is_direct))
        return false;
    /* An old recording does not say which function was called, so the one that the suppression names is assumed. */
    const struct frame_pattern *first = suppression->frames.items;
    const char *entry = leak->entry ? leak->entry : first->kind == FRAME_FUNCTION ? first->glob : "malloc";
    bool is_aligned = entry[0] != '_' && (strstr(entry, "align") || strstr(entry, "valloc"));
    const char *inner = text_equal(entry, "realloc") ? "malloc" : is_aligned ? "memalign" : NULL;
    return stack_fits(suppression, &(struct valgrind_stack){{entry}, 1, matcher}) ||
           (inner && (stack_fits(suppression, &(struct valgrind_stack){{inner}, 1, matcher}) ||
                      stack_fits(suppression, &(struct valgrind_stack){{inner, entry}, 2, matcher})));
}

/* ---- Both ---- */

const char *suppression_matcher_match(struct suppression_matcher *matcher, const struct suppression_leak *leak)
{
    const char *name = match_outside_frames(matcher->suppressions, leak);
    for (size_t i = 0; i < matcher->frames.count && !name; i++)
        name = match_frame(matcher, &matcher->frames.items[i]);
    VEC_FOREACH (suppression, &matcher->suppressions->items)
        if (!name && suppression->frames.count && valgrind_matches(suppression, matcher, leak))
            name = suppression->name;
    matcher->frames.count = 0;
    return name;
}

void suppressions_spread(const char **patterns, size_t node_count, const struct suppression_edge *edges,
                         size_t edge_count)
{
    /* Each node's edges form a list, in which 0 is the end and N is edge N - 1. */
    CLEANUP(free) size_t *first = xcalloc(node_count, sizeof *first);
    CLEANUP(free) size_t *next = xcalloc(edge_count, sizeof *next);
    for (size_t i = 0; i < edge_count; i++) {
        next[i] = first[edges[i].holder];
        first[edges[i].holder] = i + 1;
    }

    CLEANUP(vec_deinit) VEC(size_t) pending = {0};
    for (size_t node = 0; node < node_count; node++)
        if (patterns[node])
            VEC_PUSH(&pending, node);
    while (pending.count) {
        size_t holder = VEC_POP(&pending);
        for (size_t link = first[holder]; link; link = next[link - 1]) {
            size_t held = edges[link - 1].held;
            if (!patterns[held]) {
                patterns[held] = patterns[holder];
                VEC_PUSH(&pending, held);
            }
        }
    }
}
