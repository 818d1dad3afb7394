#include "record/trace/function_check.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "patch/tracing/selection.h"
#include "record/launch/program.h"
#include "record/patch/module_file.h"
#include "record/trace/function_plans.h"

enum {
    MOST_NEAR_NAMES = 4
};

struct check {
    const struct record_settings *settings;
    const struct trace_request *request;
    VEC(struct elf_file *) files;
    VEC(const struct trace_selection *) selections; /* one for each file */
    struct interner names;                          /* of all functions, once a glob has matched none */
    warning_printer *warn;
};

/* ---- A glob without a match ---- */

static bool may_get_more_code(const struct check *check)
{
    if (check->settings->mode != RECORD_RUN)
        return check->settings->takes_children;
    CLEANUP(interner_deinit) struct interner imports = {0};
    VEC_FOREACH (file, &check->files)
        if (!module_is_system_runtime(*file))
            module_list_imports(*file, &imports);
    VEC_FOREACH (import, &imports.strings) {
        const char *name = import->text;
        bool starts_programs = text_starts_with(name, "execl") || text_starts_with(name, "execv") ||
                               text_starts_with(name, "posix_spawn") || text_equal(name, "fexecve") ||
                               text_equal(name, "system") || text_equal(name, "popen");
        if (text_equal(name, "dlopen") || text_equal(name, "dlmopen") || (starts_programs && check->settings->follow))
            return true;
    }
    return false;
}

static void add_near_name(struct interner *near, const char *name)
{
    if (name && interner_count(near) < MOST_NEAR_NAMES)
        intern(near, name);
}

static const char *last_component(const char *name)
{
    const char *colon = strrchr(name, ':');
    return colon ? colon + 1 : name;
}

/* A name is near if it only adds a scope, if it is a few keystrokes away with or without its scope, or if it holds the
 * glob's longest plain stretch. */
static void find_near_names(const struct interner *names, const char *glob, struct interner *near)
{
    CLEANUP(free) char *words = xstrdup(glob);
    const char *word = "";
    for (char *rest = words, *part; (part = strsep(&rest, "*?[]("));)
        word = strlen(part) > strlen(word) ? part : word;
    struct suggestion whole = {.typed = word}, unscoped = {.typed = last_component(word)};
    const char *owner = NULL;
    VEC_FOREACH (name, &names->strings) {
        const char *last = last_component(name->text), *before = unscoped.best;
        if (text_equal(last, last_component(word)))
            add_near_name(near, name->text);
        suggestion_offer(&whole, name->text);
        suggestion_offer(&unscoped, last);
        owner = unscoped.best == before ? owner : name->text;
    }
    add_near_name(near, whole.best);
    add_near_name(near, owner);
    VEC_FOREACH (name, &names->strings)
        if (*word && strcasestr(name->text, word))
            add_near_name(near, name->text);
}

static char *advise(struct check *check, const struct trace_glob *glob)
{
    for (size_t i = 0, is_listed = interner_count(&check->names); !is_listed && i < check->files.count; i++)
        module_list_function_names(check->request, check->files.items[i], &check->names);
    CLEANUP(interner_deinit) struct interner near = {0};
    find_near_names(&check->names, glob->name, &near);
    CLEANUP(buffer_deinit) struct buffer advice = {0};
    for (uint32_t i = 0; i < interner_count(&near); i++)
        buffer_printf(&advice, "%s%s%s", i ? ", " : "Near names: ", interner_text(&near, i),
                      i + 1 == interner_count(&near) ? ". " : "");
    if (glob->module)
        buffer_printf(&advice, "'%s' must match the name of a module's file. ", glob->module);
    if (check->selections.items[0]->is_stripped)
        buffer_printf(&advice,
                      "%s is stripped, so only the functions that it exports are known: install its debug package, or "
                      "use --debug-dir or --debuginfod.",
                      path_basename(check->selections.items[0]->path));
    else if (!advice.length)
        buffer_puts(&advice, "A glob must match the whole name, with its scopes, as `sonde top` shows it.");
    text_trim(advice.data);
    return buffer_take(&advice);
}

/* Without a symbol that matches, nothing has looked at the debug information yet. */
static struct error *warn_if_inlined(struct check *check, const struct trace_glob *glob, bool *is_inlined)
{
    struct trace_request request = *check->request;
    request.globs = glob;
    request.glob_count = 1;
    for (size_t i = 0; i < check->files.count && !*is_inlined; i++) {
        CLEANUP(trace_selection_destroy) struct trace_selection *selection = NULL;
        if (i && text_starts_with(check->files.items[i]->path, "/usr/lib"))
            continue;
        TRY(trace_selection_create(&request, check->files.items[i], true, &selection));
        *is_inlined = selection->results->has_match;
        if (*is_inlined)
            check->warn("cannot trace %s: %s", selection->results->first_refused, selection->results->refusal);
    }
    return NULL;
}

static struct error *explain_unmatched(struct check *check, const struct trace_glob *glob)
{
    bool is_inlined = false;
    TRY(warn_if_inlined(check, glob, &is_inlined));
    if (is_inlined)
        return NULL;
    CLEANUP(free) char *advice = advise(check, glob);
    const char *program = path_basename(check->selections.items[0]->path);
    if (!may_get_more_code(check))
        return error_hint(error_new(STATUS_USAGE, "no function of %s or its libraries matches --trace-function '%s'",
                                    program, glob->typed),
                          "%s", advice);
    check->warn("no function of %s or its libraries matches --trace-function '%s', unless it loads or starts more. %s",
                program, glob->typed, advice);
    return NULL;
}

/* ---- The files ---- */

static struct error *check_glob(struct check *check, size_t index)
{
    const struct glob_result *refused = NULL;
    VEC_FOREACH (selection, &check->selections) {
        const struct glob_result *result = &(*selection)->results[index];
        if (result->has_traced)
            return NULL;
        refused = refused || !result->has_match ? refused : result;
    }
    if (!refused)
        return explain_unmatched(check, &check->request->globs[index]);
    check->warn("cannot trace %s: %s", refused->first_refused, refused->refusal);
    return NULL;
}

static struct error *check_all(struct check *check, char *const *paths, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        CLEANUP(close) int fd = open(paths[i], O_RDONLY | O_CLOEXEC);
        struct elf_file *file = fd < 0 ? NULL : module_file_open(fd);
        if (!file)
            continue;
        VEC_PUSH(&check->files, file);
        const struct trace_selection *selection;
        TRY(function_plans_get(check->settings->trace.functions, fd, &selection));
        VEC_PUSH(&check->selections, selection);
        total += selection->is_too_large ? selection->functions.count : 0;
        VEC_FOREACH (patch, &selection->patches)
            total += patch->role <= REGION_ROLE_TRACED_IN_LIBC;
    }
    int64_t limit = check->settings->mode == RECORD_RUN ? REGION_MOST_TRACED : REGION_MOST_TRACED_LIVE;
    if ((int64_t)total > limit)
        return error_hint(error_new(STATUS_USAGE, "--trace-function matches %s functions, and the limit is %s",
                                    format_count((int64_t)total).text, format_count(limit).text),
                          "Give a narrower glob, or name one module, as in '*@libz'.");
    for (size_t i = 0; check->files.count && i < check->request->glob_count; i++)
        TRY(check_glob(check, i));
    return NULL;
}

struct error *function_plans_check_files(const struct record_settings *settings, char *const *paths, size_t count,
                                         warning_printer *warn)
{
    struct check check = {settings, function_plans_request(settings->trace.functions), .warn = warn};
    struct error *error = check_all(&check, paths, count);
    VEC_FOREACH (file, &check.files)
        elf_file_close(*file);
    vec_deinit(&check.files);
    vec_deinit(&check.selections);
    interner_deinit(&check.names);
    return error;
}

/* ---- A program's libraries ---- */

/* Reads lines such as "libz.so.1 => /lib/libz.so.1 (0x7f0000000000)". A preloaded library has only the path. */
static void read_library_list(FILE *list, const char *loader, path_vec *paths)
{
    CLEANUP(free) char *line = NULL;
    for (size_t size = 0; getline(&line, &size, list) > 0;) {
        char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
        if (end)
            *end = '\0';
        const char *path = text_trim(arrow ? arrow + strlen(" => ") : line);
        if (end && strchr(path, '/') && !text_equal(path, loader))
            VEC_PUSH(paths, xstrdup(path));
    }
}

/* The loader lists the libraries as it does for ldd, and runs none of their code. It is given the real path, from which
 * it would take $ORIGIN. Returns false if it failed, which the launch will explain. */
static bool list_libraries(const char *loader, char *executable, path_vec *paths)
{
    int pipe_ends[2], status = -1;
    if (pipe2(pipe_ends, O_CLOEXEC) != 0)
        return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    int failure =
        posix_spawn(&pid, loader, &actions, NULL, (char *[]){(char *)loader, "--list", executable, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(pipe_ends[1]);
    FILE *list = fdopen(pipe_ends[0], "r");
    if (list) {
        read_library_list(list, loader, paths);
        fclose(list);
    }
    return !failure && waitpid(pid, &status, 0) == pid && status == 0;
}

/* A script usually starts the program that matters, and so does one that --only passes over. */
struct error *function_plans_check_program(const struct record_settings *settings, const char *name,
                                           warning_printer *warn)
{
    CLEANUP(program_deinit) struct program program;
    TRY(program_init(&program, name));
    if (program.has_runtime || program.kind == PROGRAM_STATIC)
        return error_hint(
            error_new(STATUS_RUN_FAILED, "--trace-function cannot patch %s, which is statically linked",
                      program.binary),
            "Link it dynamically; or build it with -finstrument-functions and libsonde.a, and use --trace.");
    if (program.kind != PROGRAM_DYNAMIC || !program.loader || settings->only ||
        !text_equal(program.path, program.binary))
        return NULL;
    CLEANUP(path_vec_deinit) path_vec paths = {0};
    VEC_PUSH(&paths, realpath(program.binary, NULL));
    if (!paths.items[0] || !list_libraries(program.loader, paths.items[0], &paths))
        return NULL;
    return function_plans_check_files(settings, paths.items, paths.count, warn);
}
