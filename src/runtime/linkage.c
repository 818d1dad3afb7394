#include "runtime/linkage.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/heap/allocator.h"
#include "runtime/inject/injection.h"
#include "runtime/os/dynsym.h"

static bool is_constructed;

bool linkage_is_ready(void)
{
    return true;
}

static const struct link_map *library_below(uintptr_t address)
{
    const struct link_map *nearest = _r_debug.r_map;
    for (const struct link_map *module = nearest; module; module = module->l_next)
        if (module->l_addr <= address && (module->l_addr > nearest->l_addr || nearest->l_addr > address))
            nearest = module;
    return nearest;
}

bool linkage_defers_to_sanitizer(uintptr_t caller)
{
    const struct link_map *allocator = dynsym_next("malloc").module;
    if (!allocator || !dynsym_in(allocator, "__sanitizer_get_allocated_size").address)
        return false;
    const struct link_map *library = library_below(caller);
    bool may_be_dlsym = !is_constructed && dynsym_in(library, "dlsym").address;
    if (!may_be_dlsym && !dynsym_in(library, "_r_debug").address)
        return false;
#define RESOLVE(name) malloc_allocator.entries.name = (__typeof__(name) *)dynsym_next(#name).address;
    ALLOCATOR_ENTRIES(RESOLVE)
#undef RESOLVE
    return true;
}

void linkage_on_load(void)
{
    is_constructed = true;
    injection_bind_if_asked();
}

static bool has_note(const char *notes, size_t size, size_t alignment)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) + sizeof LINKAGE_NOTE_NAME <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        if (note->n_namesz == sizeof LINKAGE_NOTE_NAME && strcmp((const char *)(note + 1), LINKAGE_NOTE_NAME) == 0)
            return true;
        at = round_up(round_up(at + sizeof *note + note->n_namesz, alignment) + note->n_descsz, alignment);
    }
    return false;
}

/* `sonde run` preloads this library into a program that has the archive, too. */
bool linkage_begin(void)
{
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        const char *start = (const char *)(_r_debug.r_map->l_addr + segments[i].p_vaddr);
        if (segments[i].p_type == PT_NOTE && has_note(start, segments[i].p_memsz, segments[i].p_align == 8 ? 8 : 4))
            return false;
    }
    return true;
}
