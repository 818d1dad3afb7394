#include "runtime/inject/rebind.h"

#include <string.h>

#include "runtime/heap/hooks.h"
#include "runtime/modules.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/sys.h"

/* The hooks on dlopen() are left out, since this file does their work. The loader itself calls the first four. */
/* clang-format off */
static const char function_names[][sizeof "malloc_usable_size"] = {
    "malloc", "free", "calloc", "realloc", "reallocarray", "free_sized", "free_aligned_sized", "posix_memalign",
    "aligned_alloc", "memalign", "valloc", "pvalloc", "malloc_usable_size", "mmap", "mmap64", "munmap", "mremap",
    "pthread_create", "thrd_create", "pthread_cancel", "pthread_setname_np", "dlclose", "_Fork", "_exit", "_Exit",
    "execl", "execle", "execlp", "execv", "execve", "execveat", "execvp", "execvpe", "fexecve",
};
/* clang-format on */
static const char tracer_names[][sizeof "__cyg_profile_func_enter"] = {"__cyg_profile_func_enter",
                                                                       "__cyg_profile_func_exit"};

/* These stay bound for good, because the threads keep the runtime's alternate stacks, which these hide. */
static const char signal_names[][sizeof "__sysv_signal"] = {"sigaction", "sigaltstack", "signal", "__sysv_signal",
                                                            "syscall"};

enum {
    FUNCTIONS_OF_LOADER = 4,
    MOST_ROUTES = 72,
};

struct route {
    const char *name;
    const struct link_map *module; /* It defines the function, and is never unloaded. */
    const ElfW(Sym) * symbol;
    uintptr_t original, hook;
};

static struct route routes[MOST_ROUTES];
static size_t route_count, passing_route_count; /* The routes that are undone on detach come first. */

struct pass {
    bool to_hooks;
    bool is_complete;
    const struct route *end; /* of the routes that it changes */
};

/* Before glibc 2.34, libpthread may come late in the list, but it is marked never to be unloaded. */
static bool stays_loaded(const struct link_map *module)
{
    return loaded_object_is_permanent(module) || strstr(module->l_name, "/libpthread.so");
}

static void add_route(const char *name)
{
    struct definition hook = dynsym_in(dynsym_own_module(), name), original = dynsym_first(name);
    /* A function of the executable's is also called directly, and a hook would see only a part of its calls. */
    if (hook.address && original.address && route_count < MOST_ROUTES && stays_loaded(original.module) &&
        !loaded_object_is_executable(original.module) && ELF64_ST_TYPE(original.symbol->st_info) == STT_FUNC)
        routes[route_count++] = (struct route){name, original.module, original.symbol, (uintptr_t)original.address,
                                               (uintptr_t)hook.address};
}

static void find_routes(void)
{
    for (size_t i = 0; i < sizeof function_names / sizeof *function_names; i++)
        add_route(function_names[i]);
    for (size_t i = 0; i < sizeof tracer_names / sizeof *tracer_names; i++)
        add_route(tracer_names[i]);
    const char *name;
    for (size_t i = 0; (name = operators_name_to_bind(i)); i++)
        add_route(name);
    passing_route_count = route_count;
    for (size_t i = 0; i < sizeof signal_names / sizeof *signal_names; i++)
        add_route(signal_names[i]);
}

static void swap(struct pass *pass, const struct route *route, uintptr_t address, uintptr_t bias)
{
    uintptr_t original = route->original - bias, hook = route->hook - bias;
    pass->is_complete &= pass->to_hooks ? loaded_object_replace_word(address, original, hook)
                                        : loaded_object_replace_word(address, hook, original);
}

static uintptr_t address_to_replace(const struct pass *pass, const struct route *route)
{
    return pass->to_hooks ? route->original : route->hook;
}

/* Several names may share one function, as free() and operator delete do in some allocators. */
static void visit_slot(void *context, uintptr_t slot, const char *name)
{
    struct pass *pass = context;
    uintptr_t value = __atomic_load_n((const uintptr_t *)slot, __ATOMIC_RELAXED);
    for (const struct route *route = routes; route < pass->end; route++) {
        if (value == address_to_replace(pass, route) && strcmp(name, route->name) == 0) {
            swap(pass, route, slot, 0);
            return;
        }
    }
}

/* Since glibc 2.32 the loader reaches the allocator through variables that no relocation names. Its calls to free() are
 * how the runtime learns that a library was unloaded. */
static void rebind_loader(struct pass *pass)
{
    struct loaded_object loader;
    size_t count = 0;
    const ElfW(Phdr) *segments =
        loaded_object_find(fixed_modules.loader.start, &loader) ? loaded_object_segments(&loader, &count) : NULL;
    for (size_t i = 0; i < count && !binding.is_bypassed; i++) {
        uintptr_t start = round_up(loader.map->l_addr + segments[i].p_vaddr, sizeof start);
        uintptr_t end = loader.map->l_addr + segments[i].p_vaddr + segments[i].p_memsz;
        for (uintptr_t at = start; segments[i].p_type == PT_GNU_RELRO && at + sizeof at <= end; at += sizeof at) {
            for (const struct route *route = routes; route < routes + FUNCTIONS_OF_LOADER; route++)
                if (*(const uintptr_t *)at == address_to_replace(pass, route))
                    swap(pass, route, at, 0);
        }
    }
}

static bool rebind(bool to_hooks)
{
    struct pass pass = {to_hooks, .is_complete = true, .end = routes + (to_hooks ? route_count : passing_route_count)};
    for (const struct route *route = routes; route < pass.end; route++)
        swap(&pass, route, (uintptr_t)&route->symbol->st_value, route->module->l_addr);
    /* The runtime's own slots come first, since some hooks call others through them. */
    dynsym_visit_slots(dynsym_own_module(), visit_slot, &pass);
    for (const struct link_map *module = _r_debug.r_map; module; module = module->l_next)
        dynsym_visit_slots(module, visit_slot, &pass);
    rebind_loader(&pass);
    return pass.is_complete;
}

/* A library that was opened with RTLD_DEEPBIND has libc's allocator even if the program has another. */
static void look_for_other_malloc(void *is_found, uintptr_t slot, const char *name)
{
    *(bool *)is_found |= range_holds(fixed_modules.libc, *(const uintptr_t *)slot) && strcmp(name, "malloc") == 0;
}

bool rebind_to_hooks(void)
{
    if (!route_count)
        find_routes();
    bool is_missed = !rebind(true);
    bool has_two_allocators = !binding.is_bypassed && malloc_allocator.family != REGION_ALLOCATOR_GLIBC;
    for (const struct link_map *module = _r_debug.r_map; module && has_two_allocators; module = module->l_next)
        if (!range_holds(fixed_modules.libc, (uintptr_t)module->l_ld))
            dynsym_visit_slots(module, look_for_other_malloc, &is_missed);
    return !is_missed;
}

void rebind_to_originals(void)
{
    rebind(false);
}
