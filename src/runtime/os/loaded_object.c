#include "runtime/os/loaded_object.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "runtime/os/sys.h"

enum {
    MOST_OBJECTS = 1 << 16 /* ends the walk of a list that has changed under it */
};

/* glibc's struct dl_find_object. It is repeated here so that a build against older headers can still use a newer
 * library. */
struct glibc_object {
    unsigned long long flags;
    void *start, *end;
    struct link_map *map;
    void *eh_frame_hdr;
    unsigned long long reserved[7];
};

extern int glibc_find_object(void *address, struct glibc_object *object) __asm__("_dl_find_object")
    __attribute__((weak));

static size_t permanent_count;

void loaded_objects_init(bool late)
{
    size_t count = 0;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        count++;
        if (!late || map->l_addr == _r_debug.r_ldbase || strstr(map->l_name, "/libc.so"))
            permanent_count = count;
    }
}

/* This does not ask _r_debug, which a static program may not have set up. */
bool loaded_object_is_executable(const struct link_map *map)
{
    return !map->l_prev && !map->l_name[0];
}

const ElfW(Phdr) * loaded_object_segments(const struct loaded_object *object, size_t *count)
{
    if (loaded_object_is_executable(object->map)) {
        *count = getauxval(AT_PHNUM);
        return (const ElfW(Phdr) *)getauxval(AT_PHDR);
    }
    const ElfW(Ehdr) *elf = (const ElfW(Ehdr) *)object->start;
    *count = 0;
    if (!elf || !sys_readable((uintptr_t)elf) || memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)((const char *)elf + elf->e_phoff);
    if (sys_readable((uintptr_t)segments) && sys_readable((uintptr_t)(segments + elf->e_phnum) - 8))
        *count = elf->e_phnum;
    return segments;
}

int loaded_object_protection(const struct loaded_object *object, uintptr_t address)
{
    size_t count;
    const ElfW(Phdr) *segments = loaded_object_segments(object, &count);
    for (size_t i = 0; i < count; i++) {
        uint32_t flags = segments[i].p_flags;
        if (segments[i].p_type == PT_LOAD && address - object->map->l_addr - segments[i].p_vaddr < segments[i].p_memsz)
            return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
    }
    return -1;
}

bool loaded_object_is_permanent(const struct link_map *wanted)
{
    const struct link_map *map = _r_debug.r_map;
    for (size_t index = 1; map && map != wanted && index < permanent_count; index++)
        map = map->l_next;
    return map == wanted;
}

/* ---- Before glibc 2.35 ---- */

/* Works out an object's bounds from its program headers, and says whether they include the address. A library is linked
 * to start at 0, so its ELF header lies at its bias. */
static bool holds(const struct link_map *map, uintptr_t address, struct loaded_object *object)
{
    *object = (struct loaded_object){.start = map->l_addr, .map = map};
    size_t count;
    const ElfW(Phdr) *segments = loaded_object_segments(object, &count);
    object->start = UINTPTR_MAX;
    for (size_t i = 0; i < count; i++) {
        uintptr_t start = map->l_addr + segments[i].p_vaddr, end = start + segments[i].p_memsz;
        if (segments[i].p_type == PT_GNU_EH_FRAME)
            object->eh_frame_hdr = start;
        if (segments[i].p_type == PT_LOAD && start < object->start)
            object->start = start;
        if (segments[i].p_type == PT_LOAD && end > object->end)
            object->end = end;
    }
    return address >= object->start && address < object->end;
}

/* A static program that is not position-independent has no list. */
static const struct link_map *first_in_list(void)
{
    static const struct link_map fixed_executable = {.l_name = ""};
    return _r_debug.r_map ? _r_debug.r_map : &fixed_executable;
}

/* The headers of a library that is being unloaded must not be read. An address between a library's start and its
 * dynamic section proves that the library is still there. Code seldom lies beyond that section, as the vDSO's does, and
 * is then found only in the objects that stay for good. Variables do lie beyond it, and need `none_unloads`. */
static bool search_list(uintptr_t address, bool none_unloads, struct loaded_object *object)
{
    const struct link_map *map = first_in_list(), *nearest = NULL;
    if (holds(map, address, object))
        return true;
    for (size_t index = 1; index < MOST_OBJECTS && (map = map->l_next); index++) {
        bool is_permanent = index < permanent_count;
        if (!is_permanent && !sys_readable((uintptr_t)&map->l_next))
            break;
        if (address < map->l_addr)
            continue;
        if (address <= (uintptr_t)map->l_ld && holds(map, address, object))
            return true;
        if ((is_permanent || none_unloads) && (!nearest || map->l_addr > nearest->l_addr))
            nearest = map;
    }
    return nearest && holds(nearest, address, object);
}

bool loaded_object_find(uintptr_t address, struct loaded_object *object)
{
    if (!glibc_find_object)
        return search_list(address, false, object);
    struct glibc_object found;
    if (glibc_find_object((void *)address, &found) != 0)
        return false;
    *object =
        (struct loaded_object){(uintptr_t)found.start, (uintptr_t)found.end, found.map, (uintptr_t)found.eh_frame_hdr};
    return true;
}

bool loaded_object_starts_at(uintptr_t start)
{
    struct loaded_object object;
    if (glibc_find_object)
        return loaded_object_find(start, &object) && object.start == start;
    const struct link_map *map = first_in_list();
    if (holds(map, start, &object))
        return object.start == start;
    for (size_t index = 1; index < MOST_OBJECTS && (map = map->l_next); index++) {
        if (index >= permanent_count && !sys_readable((uintptr_t)&map->l_next))
            break;
        if (map->l_addr == start)
            return true;
    }
    return false;
}

bool loaded_object_find_variable(uintptr_t address, struct loaded_object *object)
{
    return glibc_find_object ? loaded_object_find(address, object) : search_list(address, true, object);
}

/* ---- Changing an object ---- */

/* The kernel is asked to OR the word with zero, atomically, and to wake no one. */
static bool is_writable(uintptr_t address)
{
    int unused = 0;
    return sys(futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address, FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
}

bool loaded_object_replace_word(uintptr_t address, uintptr_t old, uintptr_t new)
{
    uintptr_t page = address & -getauxval(AT_PAGESZ);
    bool is_protected = !is_writable(address);
    struct loaded_object object;
    int protection =
        is_protected && loaded_object_find_variable(address, &object) ? loaded_object_protection(&object, address) : -1;
    if (is_protected && (protection < 0 || sys(mprotect, page, 1, protection | PROT_WRITE) < 0))
        return false;
    __atomic_compare_exchange_n((uintptr_t *)address, &old, new, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    if (is_protected)
        sys(mprotect, page, 1, protection & ~PROT_WRITE);
    return true;
}
