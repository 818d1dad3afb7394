#include "analysis/names/debug_info.h"

#include "analysis/names/own.h"
#include "base/text.h"

static bool has_state(const struct module *module, const char *state)
{
    return module->symbols && text_equal(module->symbols, state);
}

/* Rust's standard library brings debug information of its own into a program that was built without any. So where a
 * module has some, its frames decide: none lies in the user's source, and some compiled function has no source at all.
 */
static bool *find_modules_without_source(const struct recording *recording)
{
    CLEANUP(free) bool *own = own_frames_find(recording, NULL);
    bool *lacks_source = xcalloc(recording->module_count, sizeof *lacks_source);
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        const struct frame *frame = &recording->frames[id];
        const struct module *module = &recording->modules[frame->module];
        bool has_none = has_state(module, "symbols") || has_state(module, "stripped");
        if (own[id] && !frame->file)
            lacks_source[frame->module] |=
                has_none || (has_state(module, "full") && recording->functions[frame->function].linkage);
    }
    return lacks_source;
}

static void add_missing(debug_info_flaw_vec *flaws, const struct recording *recording)
{
    CLEANUP(free) bool *lacks_source = find_modules_without_source(recording);
    const struct module *first = NULL;
    unsigned others = 0;
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const struct module *module = &recording->modules[id];
        if (!lacks_source[id] || module_is_installed(module))
            continue;
        others += first && first->path != module->path;
        first = first ? first : module;
    }
    if (!first)
        return;
    CLEANUP(free)
    char *subject =
        others ? xformat("%s and %u more of your modules have", first->name, others) : xformat("%s has", first->name);
    const char *remedy = first->hint ? first->hint : "build it with -g (in Cargo, debug = true)";
    VEC_PUSH(flaws, {"no-debug-info", false, xformat("%s no debug information", subject), xstrdup(remedy)});
}

debug_info_flaw_vec debug_info_find_flaws(const struct recording *recording)
{
    debug_info_flaw_vec flaws = {0};
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const struct module *module = &recording->modules[id];
        if (has_state(module, "unreadable"))
            VEC_PUSH(&flaws, {"unreadable-debug-info", true,
                              xformat("the debug information of %s cannot be read, so files, lines and inlined "
                                      "functions are missing",
                                      module->name),
                              module->hint ? xstrdup(module->hint) : NULL});
    }
    add_missing(&flaws, recording);
    return flaws;
}
