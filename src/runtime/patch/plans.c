#include "runtime/patch/plans.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>

#include "runtime/api/internal_command.h"
#include "runtime/channel.h"
#include "runtime/heap/patched_allocators.h"
#include "runtime/image.h"
#include "runtime/modules.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/private.h"
#include "runtime/thread.h"
#include "runtime/trace/patched_functions.h"

enum {
    PLAN_TIMEOUT_SECONDS = 30
};

union plan {
    uint32_t kind;
    struct region_allocator_plan allocator;
    struct region_trace_plan trace;
};

struct request {
    struct loaded_object module;
    bool is_late;
    struct trace_delivery traced;
};

static void (*next_gmon_start)(void);

static bool is_madvise(const char *name)
{
    return strcmp(name, "madvise") == 0;
}

/* Every allocator that Sonde knows calls madvise(), and little else does. So most programs never wait for the recorder.
 */
static bool may_hold_allocator(const struct request *request)
{
    const struct link_map *map = request->module.map;
    uintptr_t address = request->module.start;
    if (range_holds(fixed_modules.libc, address) || range_holds(fixed_modules.loader, address) ||
        range_holds(fixed_modules.sonde, address))
        return false;
    return dynsym_imports(map, is_madvise) || (!request->is_late && dynsym_in(map, "malloc").address);
}

/* Of all modules, only the vdso has no path. */
static bool may_be_traced(const struct request *request)
{
    const struct link_map *map = request->module.map;
    uintptr_t address = request->module.start;
    return channel_invitation()->settings.trace.patches && !range_holds(fixed_modules.loader, address) &&
           !range_holds(fixed_modules.sonde, address) && (loaded_object_is_executable(map) || strchr(map->l_name, '/'));
}

static bool wants_plans(const struct request *request)
{
    return may_be_traced(request) || may_hold_allocator(request);
}

/* Without AT_BASE the kernel ran the loader itself, and /proc/self/exe names that. */
static int open_module(const struct link_map *map)
{
    const char *path = loaded_object_is_executable(map) ? modules_executable() : map->l_name;
    long fd = loaded_object_is_executable(map) && getauxval(AT_BASE)
                  ? sys_descriptor(openat, AT_FDCWD, "/proc/self/exe", O_RDONLY | O_CLOEXEC)
                  : -ENOENT;
    return (int)(fd >= 0 ? fd : sys_descriptor(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

static void carry_out(struct request *request, const union plan *plan, size_t size)
{
    if (plan->kind == REGION_PLAN_ALLOCATOR && size == region_allocator_plan_size(&plan->allocator) &&
        may_hold_allocator(request))
        patched_allocators_add(&request->module, &plan->allocator, request->is_late);
    else if (plan->kind == REGION_PLAN_TRACE && size == region_trace_plan_size(&plan->trace))
        patched_functions_receive(&request->traced, &plan->trace);
}

static void receive_plans(struct request *request)
{
    int file = open_module(request->module.map);
    if (file < 0)
        return;
    int socket = channel_ask(&(struct region_message){.chunk = REGION_PLAN_REQUEST}, file);
    sys(close, file);
    if (socket < 0)
        return;
    union plan *plan = private_alloc_sparse(sizeof *plan, 0);
    long size;
    while (plan && wait_until_readable(socket, PLAN_TIMEOUT_SECONDS) &&
           (size = sys(recvfrom, socket, plan, sizeof *plan, MSG_DONTWAIT)) > 0)
        carry_out(request, plan, (size_t)size);
    private_free(plan);
    sys(close, socket);
}

static void ask_recorder(void *argument)
{
    struct request *request = argument;
    receive_plans(request);
    if (may_be_traced(request))
        patched_functions_add(&request->module, &request->traced);
}

void plans_publish(void)
{
    patched_functions_publish();
}

static bool has_planner(void)
{
    return channel_invitation() && channel_invitation()->has_planner;
}

void plans_begin(void)
{
    next_gmon_start = (void (*)(void))dynsym_next("__gmon_start__").address;
    if (dynsym_first("__gmon_start__").module != dynsym_own_module())
        next_gmon_start = NULL;
    struct request request = {0};
    for (const struct link_map *map = _r_debug.r_map; map && has_planner(); map = map->l_next)
        if (loaded_object_find((uintptr_t)map->l_ld, &request.module) && wants_plans(&request))
            descriptors_run(ask_recorder, &request);
}

static void on_late_module(struct request *request)
{
    patched_allocators_forget(request->module.start);
    patched_functions_forget(request->module.start);
    if (!wants_plans(request))
        return;
    descriptors_run(ask_recorder, request);
    struct thread *self = thread_enter();
    if (self) {
        patched_allocators_publish(false);
        patched_functions_publish();
        thread_leave(self);
    }
}

/* The start-up code that the compiler links into every executable and library calls this function if there is one. It
 * was meant for gprof. The call comes after the module has been relocated and before its constructors, with the
 * loader's lock held. So the first library's call starts the image before anything can allocate, and a library that is
 * opened later is patched before anything can call it. */
EXPORT void __gmon_start__(void);

void __gmon_start__(void)
{
    int saved_errno = errno;
    struct request request = {.is_late = true};
    if (image_ensure() && has_planner() && loaded_object_find(CALLER_PC, &request.module) &&
        !loaded_object_is_permanent(request.module.map))
        on_late_module(&request);
    errno = saved_errno;
    if (next_gmon_start)
        next_gmon_start();
}
