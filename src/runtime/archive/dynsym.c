/* dynsym.h for libsonde.a. A static program has no symbol table to search, so the linker is asked instead, by weak
 * references to the names that the runtime looks for. Which module has a name is not known, and does not matter. */
#include "runtime/os/dynsym.h"

#include <string.h>

#include "runtime/os/loaded_object.h"

/* clang-format off */
#define PUBLIC_NAMES(X)                                                                                        \
    X(clock_gettime) X(exit) X(gnu_get_libc_version) X(mallinfo2) X(malloc_trim) X(mallctl) X(tc_malloc)       \
    X(MallocExtension_GetNumericProperty) X(MallocExtension_ReleaseFreeMemory) X(mi_malloc) X(mi_process_info) \
    X(mi_collect) X(mallinfo) X(poll) X(epoll_wait) X(clock_nanosleep)
/* clang-format on */

/* A hidden reference binds only in a static program. Another would come to depend on one build of libc.so. */
#define PRIVATE_NAMES(X) X(_thread_db_sizeof_pthread) X(_dl_get_tls_static_info)

#define DECLARE_PUBLIC(name) extern char linked_##name[] __asm__(#name) __attribute__((weak));
#define DECLARE_PRIVATE(name)                                         \
    extern char linked_##name[] __asm__(#name) __attribute__((weak)); \
    __asm__(".hidden " #name);
PUBLIC_NAMES(DECLARE_PUBLIC)
PRIVATE_NAMES(DECLARE_PRIVATE)

#define ENTRY(name) {#name, linked_##name},
static const struct {
    const char *name;
    void *address;
} linked[] = {PUBLIC_NAMES(ENTRY) PRIVATE_NAMES(ENTRY)};

const struct link_map *dynsym_own_module(void)
{
    struct loaded_object object;
    return loaded_object_find((uintptr_t)dynsym_own_module, &object) ? object.map : NULL;
}

struct definition dynsym_first(const char *name)
{
    for (size_t i = 0; i < sizeof linked / sizeof *linked; i++)
        if (strcmp(linked[i].name, name) == 0)
            return (struct definition){linked[i].address, dynsym_own_module(), NULL};
    return (struct definition){0};
}

struct definition dynsym_in(const struct link_map *module, const char *name)
{
    (void)module;
    return dynsym_first(name);
}

struct definition dynsym_next(const char *name)
{
    return dynsym_first(name);
}

/* The linker has resolved the program's references, and keeps no record of them. */
bool dynsym_imports(const struct link_map *module, bool (*test)(const char *name))
{
    (void)module, (void)test;
    return false;
}
