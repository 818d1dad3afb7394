#include "runtime/linkage.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

bool linkage_is_ready(void)
{
    return true;
}

void linkage_on_load(void)
{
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
