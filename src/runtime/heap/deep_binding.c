/* Keeps the hooks in reach of a library that is opened with RTLD_DEEPBIND, and notes libraries that stay out of reach.
 *
 * Such a library looks for malloc() in its own dependencies first, finds libc's, and so passes the hooks by. Before it
 * is loaded, the entries for those functions in libc's table of dynamic symbols are therefore changed to the addresses
 * of the hooks. That serves its constructors, its lazy bindings and the libraries that it brings along.
 *
 * dlsym() on any library's handle finds libc's free() in the same way, as when Python's ctypes calls it. Blocks that
 * are freed so would look lost, so with --leaks every dlopen() makes the change. Other processes are left as they are.
 */
#include "runtime/heap/deep_binding.h"

#include "runtime/control.h"
#include "runtime/image.h"
#include "runtime/modules.h"
#include "runtime/next.h"
#include "runtime/os/dynsym.h"
#include "runtime/os/loaded_object.h"
#include "runtime/os/lock.h"

#define REDIRECTED_FUNCTIONS(X) ALLOCATOR_ENTRIES(X) X(mmap) X(mmap64) X(munmap) X(mremap)
#define FUNCTION_NAME(name) #name,
static const char names[][sizeof "malloc_usable_size"] = {REDIRECTED_FUNCTIONS(FUNCTION_NAME)};

static const struct link_map *own_module, *libc;
static void *next_dlopen, *next_dlmopen;

static struct lock redirect_lock;
static bool is_redirected;

void deep_binding_init(void)
{
    own_module = dynsym_own_module();
    libc = dynsym_next("gnu_get_libc_version").module;
    next_dlopen = dynsym_next("dlopen").address;
    next_dlmopen = dynsym_next("dlmopen").address;
}

/* Other threads may be reading the table, or running code on the same page. They see the old address or the new. */
static bool redirect(const char *name)
{
    const ElfW(Sym) *symbol = dynsym_in(libc, name).symbol;
    uintptr_t hook = (uintptr_t)dynsym_in(own_module, name).address;
    if (!symbol || !hook || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return false;
    return loaded_object_replace_word((uintptr_t)&symbol->st_value, symbol->st_value, hook - libc->l_addr);
}

/* If the hooks forward to another library, the new one must go on calling libc, as it would without Sonde. That other
 * library may also look libc's functions up later, and must not be sent back to the hooks. */
static bool hooks_forward_to_libc(void)
{
    bool is_libc = range_holds(fixed_modules.libc, (uintptr_t)next.mmap) &&
                   range_holds(fixed_modules.libc, (uintptr_t)next.munmap) &&
                   range_holds(fixed_modules.libc, (uintptr_t)next.mremap);
#define CHECK_ENTRY(name) is_libc &= range_holds(fixed_modules.libc, (uintptr_t)malloc_allocator.entries.name);
    ALLOCATOR_ENTRIES(CHECK_ENTRY)
    return is_libc;
}

static bool redirect_all(void)
{
    if (!hooks_forward_to_libc() || !lock_acquire(&redirect_lock))
        return false;
    bool succeeds = true;
    for (size_t i = 0; !is_redirected && i < sizeof names / sizeof *names; i++)
        succeeds &= redirect(names[i]);
    is_redirected = succeeds;
    lock_release(&redirect_lock);
    return succeeds;
}

/* A library that calls libc's free() can free the program's blocks only if those come from libc too. An unknown
 * allocator may be a thin layer over it. */
static void note_unseen_library(bool shares_allocator)
{
    binding.misses_library = true;
    binding.misses_frees |= shares_allocator;
    if (region_header()->most_heap_interval)
        count_loss(REGION_UNSEEN_LIBRARIES);
}

void *deep_binding_before_dlopen(const char *path, int flags)
{
    modules_before_load();
    if (!image_ensure() || !path || (binding.is_bypassed && !binding.patched_malloc))
        return next_dlopen;
    bool is_deep = flags & RTLD_DEEPBIND;
    if ((is_deep || control_settings()->leaks) && !redirect_all() && is_deep)
        note_unseen_library(malloc_allocator.family == REGION_ALLOCATOR_GLIBC ||
                            malloc_allocator.family == REGION_ALLOCATOR_OTHER);
    return next_dlopen;
}

/* A new namespace gets a libc of its own, and so a heap of its own. */
void *deep_binding_before_dlmopen(Lmid_t namespace, const char *path, int flags)
{
    modules_before_load();
    if (namespace == LM_ID_BASE)
        deep_binding_before_dlopen(path, flags);
    else if (image_ensure())
        note_unseen_library(false);
    return next_dlmopen;
}
