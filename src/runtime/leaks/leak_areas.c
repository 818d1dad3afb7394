#include "runtime/leaks/leak_areas.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/os/loaded_object.h"
#include "runtime/os/private.h"
#include "runtime/os/proc.h"
#include "runtime/os/stack_bounds.h"
#include "runtime/os/sys.h"

enum {
    SPARE_AREAS = 64,
    LONGEST_PATH = 512,
    LOWEST_ADDRESS = 64 * 1024,
};

/* Counts the area even if there is no room for it. */
static void add_area(struct leak_areas *areas, struct leak_area area)
{
    if (areas->count < areas->capacity)
        areas->items[areas->count] = area;
    areas->count++;
}

/* ---- From /proc ---- */

/* The file of GLib 2.74.6 is libglib-2.0.so.0.7400.6. */
static bool is_glib_with_slices(const char *path)
{
    static const char name[] = "/libglib-2.0.so.0.";
    const char *found = strstr(path, name), *version = found ? found + strlen(name) : "";
    return strspn(version, "0123456789") == 4 && strncmp(version, "7600", 4) < 0;
}

static enum leak_area_kind kind_of(const struct proc_mapping *mapping, const char *path)
{
    if (mapping->shared)
        return AREA_SHARED;
    if (!path[0] || path[0] == '[')
        return strcmp(path, "[stack]") == 0 ? AREA_MAIN_STACK : AREA_ANONYMOUS;
    struct loaded_object module;
    return mapping->writable && loaded_object_find_variable(mapping->start, &module) ? AREA_MODULE : AREA_FILE;
}

static bool list_from_proc(struct leak_areas *areas)
{
    struct proc_maps maps;
    if (!proc_maps_open(&maps))
        return false;
    struct proc_mapping mapping;
    char path[LONGEST_PATH];
    while (proc_maps_next(&maps, &mapping, path, sizeof path)) {
        add_area(areas, (struct leak_area){mapping.start, mapping.end, kind_of(&mapping, path), mapping.readable,
                                           mapping.writable});
        areas->have_slice_allocator |= is_glib_with_slices(path);
    }
    proc_maps_close(&maps);
    return areas->count > 0;
}

/* ---- Without /proc, as in a chroot ----
 *
 * The scan then knows only the threads that pthread_create() started or that have allocated. It takes no privately
 * mapped file for a root, and cannot read a block that is PROT_NONE. */

/* This never maps anything, because it asks for neither a private nor a shared mapping. The kernel checks whether the
 * addresses are taken before it notices that. */
static bool is_all_unmapped(uintptr_t start, uintptr_t end)
{
    return sys(mmap, start, end - start, PROT_NONE, MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != -EEXIST;
}

/* With MS_ASYNC, Linux does nothing but check the addresses. */
static bool is_all_mapped(uintptr_t start, uintptr_t end)
{
    return sys(msync, start, end - start, MS_ASYNC) == 0;
}

/* Returns the end of the longest run of pages from `start`, up to `limit`, of which `holds` is true. */
static uintptr_t end_of_run(bool (*holds)(uintptr_t, uintptr_t), uintptr_t start, uintptr_t limit)
{
    uintptr_t page_size = getauxval(AT_PAGESZ), low = 0, high = (limit - start) / page_size;
    while (low < high) {
        uintptr_t middle = (low + high + 1) / 2;
        if (holds(start, start + middle * page_size))
            low = middle;
        else
            high = middle - 1;
    }
    return start + low * page_size;
}

/* The main stack is normally the highest mapping. Should the kernel answer differently from what is assumed above, the
 * check on that stack fails. */
static bool list_by_probing(struct leak_areas *areas)
{
    uintptr_t page_size = getauxval(AT_PAGESZ), stack = (uintptr_t)__libc_stack_end & -page_size;
    if (is_all_unmapped(stack, stack + page_size) || !is_all_mapped(stack, stack + page_size))
        return false;
    uintptr_t limit = ((uintptr_t)1 << (64 - __builtin_clzl(stack))) - page_size;
    for (uintptr_t start = LOWEST_ADDRESS; (start = end_of_run(is_all_unmapped, start, limit)) < limit;) {
        uintptr_t end = end_of_run(is_all_mapped, start, limit);
        if (end > start)
            add_area(areas, (struct leak_area){start, end, AREA_UNKNOWN, true, true});
        start = end > start ? end : start + page_size;
    }
    return true;
}

/* ---- The list ---- */

enum region_scan_failure leak_areas_init(struct leak_areas *areas)
{
    *areas = (struct leak_areas){0};
    areas->are_from_proc = list_from_proc(areas);
    if (!areas->are_from_proc && !list_by_probing(areas))
        return REGION_SCAN_NO_PROC;
    areas->capacity = areas->count + SPARE_AREAS;
    areas->count = 0;
    areas->items = private_alloc(areas->capacity * sizeof *areas->items);
    if (!areas->items)
        return REGION_SCAN_NO_MEMORY;
    bool is_listed = areas->are_from_proc ? list_from_proc(areas) : list_by_probing(areas);
    return is_listed && areas->count <= areas->capacity ? REGION_SCAN_SUCCEEDED : REGION_SCAN_NO_PROC;
}

void leak_areas_deinit(struct leak_areas *areas)
{
    private_free(areas->items);
}

const struct leak_area *leak_areas_from(const struct leak_areas *areas, uintptr_t address)
{
    size_t low = 0, high = areas->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (areas->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return &areas->items[low];
}

const struct leak_area *leak_areas_find(const struct leak_areas *areas, uintptr_t address)
{
    const struct leak_area *area = leak_areas_from(areas, address);
    return area < areas->items + areas->count && area->start <= address ? area : NULL;
}
