#include "record/inject/patch_plans.h"

#include <fcntl.h>
#include <limits.h>

#include "record/patch/plan_cache.h"
#include "record/trace/function_plans.h"
#include "region/injection.h"
#include "region/plans.h"
#include "symbols/debug_search.h"

enum {
    MOST_NAMES_SIZE = 64 << 20
};

DEFINE_CLEANUP(plan_cache_destroy, struct plan_cache *)

/* Every allocator that Sonde knows calls madvise(), and little else does. */
static bool may_hold_allocator(const struct target *target, const struct target_module *module)
{
    size_t size = MIN(module->names_size, MOST_NAMES_SIZE);
    CLEANUP(free) char *names = xmalloc(size + 1);
    return module->defines_malloc ||
           (target_read(target, module->names, names, size) && memmem(names, size, "madvise", sizeof "madvise"));
}

/* A library may have been upgraded since it was loaded. The runtime then finds other code than the plan expects. */
static char *path_of(const struct target *target, const struct target_module *module)
{
    char name[PATH_MAX] = "";
    if (pread(target->memory, name, sizeof name - 1, (off_t)module->path) <= 0)
        return xstrdup("");
    return !*name ? xformat("/proc/%d/exe", (int)target->viewer)
                  : xformat("/proc/%d/%s/%s", (int)target->viewer, *name == '/' ? "root" : "cwd", name);
}

static int open_module(const struct target *target, const struct target_module *module)
{
    CLEANUP(free) char *path = path_of(target, module);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

struct destination {
    struct buffer *out;
    uint64_t module;
};

static bool append_plan(const void *plan, size_t size, void *context)
{
    const struct destination *to = context;
    buffer_append(to->out, &(struct region_injected_plan){to->module, size}, sizeof(struct region_injected_plan));
    buffer_append(to->out, plan, size);
    return true;
}

static void append_plans(struct buffer *out, uint64_t module, struct bytes plans)
{
    CLEANUP(free) struct region_allocator_plan *plan = xmalloc(sizeof *plan);
    while (bytes_copy(plans, 0, plan, offsetof(struct region_allocator_plan, entries))) {
        struct bytes one = bytes_slice(plans, 0, region_allocator_plan_size(plan));
        if (!one.data)
            return;
        append_plan(one.data, one.size, &(struct destination){out, module});
        plans = bytes_from(plans, one.size);
    }
}

static void plan_functions(const struct target *target, struct function_plans *functions, struct buffer *plans)
{
    VEC_FOREACH (module, &target->modules) {
        CLEANUP(close) int fd = open_module(target, module);
        if (fd >= 0)
            function_plans_deliver(functions, fd, append_plan, &(struct destination){plans, module->start});
    }
}

void patch_plans_make(const struct target *target, const struct record_settings *settings, struct buffer *plans)
{
    struct symbols_options options = {.debug_dirs = settings->debug_dirs, .debug_dir_count = settings->debug_dir_count};
    CLEANUP(plan_cache_destroy) struct plan_cache *cache = plan_cache_create(&options);
    VEC_FOREACH (module, &target->modules) {
        CLEANUP(close)
        int fd = !module->is_libc && may_hold_allocator(target, module) ? open_module(target, module) : -1;
        if (fd >= 0)
            append_plans(plans, module->start, plan_cache_get(cache, fd));
    }
    if (settings->trace.functions)
        plan_functions(target, settings->trace.functions, plans);
}

void patch_plans_prepare(pid_t pid, const struct record_settings *settings)
{
    if (!settings->trace.functions)
        return;
    CLEANUP(target_deinit) struct target target;
    CLEANUP(error_free) struct error *error = target_init(&target, pid);
    CLEANUP(buffer_deinit) struct buffer unused = {0};
    if (!error)
        plan_functions(&target, settings->trace.functions, &unused);
}

struct error *patch_plans_check(pid_t pid, const struct record_settings *settings, warning_printer *warn)
{
    CLEANUP(target_deinit) struct target target;
    TRY(target_init(&target, pid));
    if (target.has_runtime && !target.runtime_entry)
        return error_hint(
            error_new(STATUS_FAILED, "--trace-function cannot patch %s, whose runtime was not injected", target.label),
            "Start it with `sonde run --trace-function`, or without Sonde's runtime.");
    CLEANUP(path_vec_deinit) path_vec paths = {0};
    VEC_FOREACH (module, &target.modules)
        VEC_PUSH(&paths, path_of(&target, module));
    return function_plans_check_files(settings, paths.items, paths.count, warn);
}
