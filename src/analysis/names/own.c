#include "analysis/names/own.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/system_code.h"
#include "base/text.h"

bool module_is_installed(const struct module *module)
{
    static const char *const programs[] = {"/bin/*", "/sbin/*", "/usr/bin/*", "/usr/sbin/*", "/usr/share/*", NULL};
    return matches_any(programs, module->path) || is_system_module(module->path);
}

/* A relative pattern may begin at any directory of the path, so that `src` finds /home/me/app/src/main.c. */
static bool is_under(const char *pattern, const char *path)
{
    for (const char *rest = path; rest; rest = strchr(rest, '/')) {
        rest += *pattern != '/' && *rest == '/';
        if (fnmatch(pattern, rest, FNM_LEADING_DIR) == 0)
            return true;
        if (*pattern == '/')
            break;
    }
    return false;
}

/* Relative directories are tried from here too, since `.` and `../lib` mean nothing as patterns. */
static void mark_under(const struct recording *recording, char *directory, bool *files, bool *modules)
{
    size_t length = strlen(directory);
    while (length && directory[length - 1] == '/')
        directory[--length] = '\0';
    const char *pattern = length ? directory : "/*";
    CLEANUP(free) char *resolved = realpath(pattern, NULL);
    for (uint32_t id = 1; id < recording->file_count; id++)
        files[id] |= is_under(pattern, recording->files[id]) || (resolved && is_under(resolved, recording->files[id]));
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const char *path = recording->modules[id].path;
        modules[id] |= is_under(pattern, path) || (resolved && is_under(resolved, path));
    }
}

static void mark_given(const struct recording *recording, const char *own_path, bool *files, bool *modules)
{
    CLEANUP(free) char *list = xstrdup(own_path);
    char *position = NULL;
    for (char *item = strtok_r(list, ":", &position); item; item = strtok_r(NULL, ":", &position))
        mark_under(recording, item, files, modules);
}

/* `cargo vendor` copies crates into vendor/. If all the Rust source is there, the package itself lies in such a folder.
 */
static void unmark_vendored_crates(const struct recording *recording, bool *files)
{
    bool has_other_rust = false;
    for (uint32_t id = 1; id < recording->file_count && !has_other_rust; id++)
        has_other_rust =
            files[id] && text_ends_with(recording->files[id], ".rs") && !is_under("vendor", recording->files[id]);
    for (uint32_t id = 1; id < recording->file_count && has_other_rust; id++)
        files[id] &= !is_under("vendor", recording->files[id]);
}

/* Sonde's crate may lie in any folder, so its files are known by their functions. */
static void unmark_own_crate(const struct recording *recording, bool *files)
{
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        if (text_starts_with(function->name + (*function->name == '<'), "sonde::"))
            files[function->file] = false;
    }
}

/* The compiler writes these for #[global_allocator], and gives them the line of that attribute. */
static bool is_allocator_shim(const struct function *function)
{
    static const char *const names[] = {
        "__rg_*", "*__rust_alloc", "*__rust_alloc_zeroed", "*__rust_realloc", "*__rust_dealloc", "*::__rg_*", NULL};
    return strstr(function->name, "__r") && matches_any(names, function->name);
}

static void mark_default(const struct recording *recording, bool *files, bool *modules)
{
    for (uint32_t id = 1; id < recording->file_count; id++)
        files[id] = !is_system_source(recording->files[id]);
    unmark_own_crate(recording, files);
    unmark_vendored_crates(recording, files);
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const struct module *module = &recording->modules[id];
        modules[id] = module->is_executable || !is_system_module(module->path);
    }
}

bool *own_frames_find(const struct recording *recording, const char *own_path)
{
    CLEANUP(free) bool *files = xcalloc(recording->file_count, sizeof(bool));
    CLEANUP(free) bool *modules = xcalloc(recording->module_count, sizeof(bool));
    if (own_path)
        mark_given(recording, own_path, files, modules);
    else
        mark_default(recording, files, modules);

    bool *own = xcalloc(recording->frame_count, sizeof(bool));
    CLEANUP(free) bool *has_own_source = xcalloc(recording->module_count, sizeof(bool));
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        const struct frame *frame = &recording->frames[id];
        own[id] = files[frame->file] && (own_path || modules[frame->module]) &&
                  !is_allocator_shim(&recording->functions[frame->function]);
        has_own_source[frame->module] |= own[id];
    }
    /* If a module has frames in the user's source, its code without line information is start-up code or a static
     * library. If it has none, it was built without -g, and that code is the user's. */
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        const struct frame *frame = &recording->frames[id];
        own[id] |= !frame->file && modules[frame->module] && !has_own_source[frame->module];
    }
    return own;
}

/* Ranks each frame by how well it describes where a cost arose. A stack is charged to the innermost of its best
 * frames. */
enum {
    RANK_NONE,
    RANK_NAMED,
    RANK_OWN_WRAPPER,
    RANK_OWN_UNNAMED, /* a stripped program is still the user's, and says more than the library under it */
    RANK_OWN
};

bool function_is_start_up(const struct recording *recording, const struct function *function)
{
    const char *name = function->name;
    if (text_equal(name, "_start") || text_starts_with(name, "__libc_start") ||
        text_starts_with(name, "std::rt::lang_start"))
        return true;
    /* A program may have functions of its own with these names. */
    static const char *const in_libc[] = {"start_thread", "clone", "clone3", "__clone", "__clone3"};
    for (size_t i = 0; i < COUNT_OF(in_libc); i++)
        if (text_equal(name, in_libc[i]))
            return module_is_installed(&recording->modules[function->module]);
    return false;
}

static uint8_t *rank_sites(const struct recording *recording, const bool *own_frames)
{
    CLEANUP(free) uint8_t *if_own = xcalloc(recording->function_count, 1);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        if (function->kind == FUNCTION_NAMED && !function_is_start_up(recording, function))
            if_own[id] = is_allocator_wrapper(function->short_name) ? RANK_OWN_WRAPPER : RANK_OWN;
        else if (function->kind == FUNCTION_UNNAMED && *recording->modules[function->module].path == '/')
            if_own[id] = RANK_OWN_UNNAMED;
    }
    uint8_t *ranks = xcalloc(recording->frame_count, 1);
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        uint8_t rank = if_own[recording->frames[id].function];
        ranks[id] = own_frames[id] ? rank : rank == RANK_NONE || rank == RANK_OWN_UNNAMED ? RANK_NONE : RANK_NAMED;
    }
    /* In a stripped program, the function at the root of a stack is _start. */
    for (uint32_t id = 1; id < recording->stack_count; id++)
        if (!recording->stacks[id].parent && ranks[recording->stacks[id].frame] == RANK_OWN_UNNAMED)
            ranks[recording->stacks[id].frame] = RANK_NONE;
    return ranks;
}

uint32_t *own_charge_stacks(const struct recording *recording, const bool *own_frames, enum charge charge)
{
    const struct stack *stacks = recording->stacks;
    CLEANUP(free) uint8_t *ranks = charge == CHARGE_SITE ? rank_sites(recording, own_frames) : NULL;
    uint32_t *charged = xcalloc(recording->stack_count, sizeof(uint32_t));
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        uint32_t outer = charged[stacks[id].parent];
        if (ranks)
            charged[id] = ranks[stacks[id].frame] >= ranks[stacks[outer].frame] ? id : outer;
        else
            charged[id] = own_frames[stacks[id].frame] ? id : outer ? outer : STACK_FOREIGN;
    }
    return charged;
}
