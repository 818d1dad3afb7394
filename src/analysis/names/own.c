#include "analysis/names/own.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "analysis/shape.h"
#include "base/alloc.h"
#include "base/demangle.h"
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
    RANK_WRAPPER, /* a library's, or any function of the standard library */
    RANK_NAMED,
    RANK_OWN_WRAPPER,
    RANK_OWN_UNNAMED, /* a stripped program is still the user's, and says more than the library under it */
    RANK_OWN
};

static bool is_rust_start(const struct function *function)
{
    return text_starts_with(function->name, "std::rt::lang_start");
}

bool function_is_start_up(const struct recording *recording, const struct function *function)
{
    const char *name = function->name;
    if (text_equal(name, "_start") || text_starts_with(name, "__libc_start") || is_rust_start(function))
        return true;
    /* A program may have functions of its own with these names. */
    static const char *const in_libc[] = {"start_thread", "clone",     "clone3",   "__clone",
                                          "__clone3",     "call_init", "_dl_init", "_dl_start_user"};
    for (size_t i = 0; i < COUNT_OF(in_libc); i++)
        if (text_equal(name, in_libc[i]))
            return module_is_installed(&recording->modules[function->module]);
    return false;
}

/* A Rust method is judged by its type, or by its trait if the type has no path, as in `<u8 as core::fmt::Debug>::fmt`.
 */
static bool has_standard_name(const struct function *function)
{
    static const char *const prefixes[] = {"std::", "__gnu_cxx::", "__rust", "__rdl_"};
    static const char *const crates[] = {"core::", "alloc::", "hashbrown::", "str::", "char::", "<[T]>::", "<str>::"};
    const char *name = function->short_name, *path = strstr(name, "::");
    if (*name == '<' && path && path[-1] != '>')
        for (name = path; !strchr("< &[(", name[-1]);)
            name--;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    for (size_t i = 0; i < COUNT_OF(crates); i++)
        if (text_starts_with(name, crates[i]))
            return mangling_of(function->linkage) != MANGLING_CXX;
    return false;
}

/* A thread of the standard library, or Rust's main, reaches the user's function through functions with these words. */
static bool passes_on_a_start(const char *name)
{
    static const char *const words[] = {"::thread", "panic", "call_once", "invoke", "backtrace", "__rust_try"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(name, words[i]))
            return true;
    return false;
}

static enum frame_role role_of_function(const struct recording *recording, const struct function *function,
                                        const bool *system_modules)
{
    if (function->kind != FUNCTION_NAMED)
        return function->kind == FUNCTION_UNNAMED && system_modules[function->module] ? ROLE_START_UP : ROLE_WORK;
    if (is_rust_start(function))
        return ROLE_RUNTIME_START;
    bool is_standard = has_standard_name(function),
         starts = function_is_start_up(recording, function) ||
                  text_equal(function->name, "execute_native_thread_routine") ||
                  (is_standard && passes_on_a_start(function->name));
    return starts ? ROLE_START_UP : is_standard ? ROLE_STANDARD : ROLE_WORK;
}

/* Tells whether a library is one that any program runs on. */
static bool is_runtime_library(const struct module *module)
{
    static const char *const names[] = {"libc.so*", "libc-2*",      "libpthread*", "libstdc++*",
                                        "libc++*",  "libm.so*",     "libgcc_s*",   "ld-*",
                                        "*vdso*",   "libsonde.so*", "lib*malloc*", NULL};
    return matches_any(names, module->name);
}

uint8_t *frame_roles_find(const struct recording *recording)
{
    static const char *const sources[] = {"*/c++/*",       "/rustc/*", "/rust/deps/*", "*/rustc-[0-9]*", "*/rustlib/*",
                                          "*/hashbrown-*", NULL};
    CLEANUP(free) bool *modules = xcalloc(recording->module_count, sizeof *modules);
    CLEANUP(free) bool *files = xcalloc(recording->file_count, sizeof *files);
    CLEANUP(free) uint8_t *functions = xcalloc(recording->function_count, 1);
    for (uint32_t id = 1; id < recording->module_count; id++)
        modules[id] = is_runtime_library(&recording->modules[id]);
    for (uint32_t id = 1; id < recording->file_count; id++)
        files[id] = matches_any(sources, recording->files[id]) && is_system_source(recording->files[id]);
    for (uint32_t id = 1; id < recording->function_count; id++)
        functions[id] = role_of_function(recording, &recording->functions[id], modules);
    uint8_t *roles = xcalloc(recording->frame_count, 1);
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        const struct frame *frame = &recording->frames[id];
        roles[id] = functions[frame->function];
        if (roles[id] == ROLE_STANDARD && frame->file && !files[frame->file])
            roles[id] = ROLE_WORK;
        if (frame->is_inlined && files[frame->file] && roles[id] != ROLE_RUNTIME_START)
            roles[id] = ROLE_INLINED_STANDARD;
    }
    return roles;
}

/* A program that came with the system may be a thin shell around its libraries, as clang is. If the
 * recording has no code from anywhere else, a table for people takes those libraries as part of the program. This gives
 * them by module, for the caller to free. */
static bool *find_libraries_of_program(const struct recording *recording, const bool *own_frames, bool applies)
{
    bool *modules = xcalloc(recording->module_count, sizeof *modules);
    CLEANUP(free) bool *has_own = xcalloc(recording->module_count, sizeof *has_own);
    for (uint32_t id = 1; id < recording->frame_count; id++)
        has_own[recording->frames[id].module] |= own_frames[id];
    for (uint32_t id = 1; id < recording->module_count; id++)
        applies &= !has_own[id] || module_is_installed(&recording->modules[id]);
    for (uint32_t id = 1; applies && id < recording->module_count; id++)
        modules[id] = !is_runtime_library(&recording->modules[id]);
    return modules;
}

/* Without line information, only its name tells the standard library's code from that of the program around it. */
static uint8_t *rank_sites(const struct recording *recording, const bool *own_frames, bool is_for_table)
{
    CLEANUP(free) uint8_t *if_own = xcalloc(recording->function_count, 1);
    CLEANUP(free) bool *is_standard = xcalloc(recording->function_count, sizeof *is_standard);
    for (uint32_t id = 1; id < recording->function_count; id++) {
        const struct function *function = &recording->functions[id];
        is_standard[id] = has_standard_name(function);
        if (function->kind == FUNCTION_NAMED && !function_is_start_up(recording, function))
            if_own[id] = is_allocator_wrapper(function->short_name) ? RANK_OWN_WRAPPER : RANK_OWN;
        else if (function->kind == FUNCTION_UNNAMED && *recording->modules[function->module].path == '/')
            if_own[id] = RANK_OWN_UNNAMED;
    }
    CLEANUP(free) bool *libraries = find_libraries_of_program(recording, own_frames, is_for_table);
    uint8_t *ranks = xcalloc(recording->frame_count, 1);
    for (uint32_t id = 1; id < recording->frame_count; id++) {
        const struct frame *frame = &recording->frames[id];
        uint8_t rank = if_own[frame->function];
        if ((own_frames[id] && frame->file) ||
            ((own_frames[id] || libraries[frame->module]) && !is_standard[frame->function]))
            ranks[id] = rank;
        else if (rank != RANK_NONE && rank != RANK_OWN_UNNAMED)
            ranks[id] = rank == RANK_OWN_WRAPPER || is_standard[frame->function] ? RANK_WRAPPER : RANK_NAMED;
    }
    /* In a stripped program, the function at the root of a stack is _start. Rust's runtime is started by a `main` that
     * the compiler writes. */
    for (uint32_t id = 1; id < recording->stack_count; id++) {
        uint32_t parent = recording->stacks[id].parent;
        if (!parent && stack_is_recorded(recording, id) && ranks[recording->stacks[id].frame] == RANK_OWN_UNNAMED)
            ranks[recording->stacks[id].frame] = RANK_NONE;
        if (parent && is_rust_start(stack_function(recording, id)))
            ranks[recording->stacks[parent].frame] = RANK_NONE;
    }
    return ranks;
}

uint8_t *own_rank_frames(const struct recording *recording, const bool *own_frames)
{
    return rank_sites(recording, own_frames, true);
}

bool *own_functions_find(const struct recording *recording, const char *own_path)
{
    CLEANUP(free) bool *own_frames = own_frames_find(recording, own_path);
    CLEANUP(free) uint8_t *ranks = own_rank_frames(recording, own_frames);
    bool *own = xcalloc(recording->function_count, sizeof *own);
    for (uint32_t id = 1; id < recording->frame_count; id++)
        own[recording->frames[id].function] |= ranks[id] >= RANK_OWN_WRAPPER;
    return own;
}

uint32_t *own_charge_stacks(const struct recording *recording, const bool *own_frames, enum charge charge)
{
    const struct stack *stacks = recording->stacks;
    CLEANUP(free)
    uint8_t *ranks =
        charge == CHARGE_SITE ? rank_sites(recording, own_frames, recording_shape(recording)->tidies) : NULL;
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

uint32_t own_callee(const struct recording *recording, uint32_t stack, uint32_t site)
{
    uint32_t callee = 0;
    for (; stack > site; stack = recording->stacks[stack].parent) {
        const struct function *function = stack_function(recording, stack);
        if (text_starts_with(function->name, "[wait: "))
            return stack_frame(recording, stack)->function;
        if (function->kind == FUNCTION_NAMED)
            callee = stack_frame(recording, stack)->function;
    }
    return callee;
}
