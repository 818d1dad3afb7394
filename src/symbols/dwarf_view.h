/* Presents a chosen set of sections to libdw as if they were a file, without copying them.
 *
 * Left to itself, libdw inflates every debug section with zlib, location lists too, and before elfutils 0.191 it reads
 * neither zstd sections nor .dwp packages. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf_file.h"

enum view_section {
    VIEW_INFO,
    VIEW_ABBREV,
    VIEW_STR,
    VIEW_LINE_STR,
    VIEW_STR_OFFSETS,
    VIEW_ADDR,
    VIEW_RANGES,
    VIEW_RNGLISTS,
    VIEW_ARANGES,
    VIEW_TYPES,
    VIEW_SECTION_COUNT,
};

struct view_sections {
    struct bytes of[VIEW_SECTION_COUNT];
};

/* All zeros is a closed view. */
struct dwarf_view {
    Dwarf *dwarf; /* NULL if the sections are not DWARF */
    Elf *elf;
    void *headers;
    struct view_sections sections;
};

/* The sections of `file` whose names end in `suffix`, which is "" or ".dwo". */
struct view_sections view_sections_of(struct elf_file *file, const char *suffix);

/* The sections' bytes must outlast the view. */
void dwarf_view_init(struct dwarf_view *view, const struct view_sections *sections);
void dwarf_view_deinit(struct dwarf_view *view);
