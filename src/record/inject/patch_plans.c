#include "record/inject/patch_plans.h"

#include <fcntl.h>
#include <limits.h>

#include "record/patch/plan_cache.h"
#include "region/injection.h"
#include "region/plans.h"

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
static int open_module(const struct target *target, const struct target_module *module)
{
    char name[PATH_MAX] = "";
    if (pread(target->memory, name, sizeof name - 1, (off_t)module->path) <= 0)
        return -1;
    CLEANUP(free)
    char *path = !*name ? xformat("/proc/%d/exe", (int)target->viewer)
                        : xformat("/proc/%d/%s/%s", (int)target->viewer, *name == '/' ? "root" : "cwd", name);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static void append_plans(struct buffer *out, uint64_t module, struct bytes plans)
{
    CLEANUP(free) struct region_allocator_plan *plan = xmalloc(sizeof *plan);
    while (bytes_copy(plans, 0, plan, offsetof(struct region_allocator_plan, entries))) {
        struct bytes one = bytes_slice(plans, 0, region_allocator_plan_size(plan));
        if (!one.data)
            return;
        buffer_append(out, &(struct region_injected_plan){module, one.size}, sizeof(struct region_injected_plan));
        buffer_append(out, one.data, one.size);
        plans = bytes_from(plans, one.size);
    }
}

void patch_plans_make(const struct target *target, const struct record_settings *settings, struct buffer *plans)
{
    struct symbols_options options = {.debug_dirs = settings->debug_dirs, .debug_dir_count = settings->debug_dir_count};
    CLEANUP(plan_cache_destroy) struct plan_cache *cache = plan_cache_create(&options);
    VEC_FOREACH (module, &target->modules) {
        CLEANUP(close) int fd = may_hold_allocator(target, module) ? open_module(target, module) : -1;
        if (fd >= 0)
            append_plans(plans, module->start, plan_cache_get(cache, fd));
    }
}
