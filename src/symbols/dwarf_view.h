/* Opens DWARF sections with libdw.
 *
 * libdw is not given the file itself. It would inflate every debug section with zlib, including the large ones that
 * Sonde never reads, and its older versions know neither zstd sections nor .dwp packages. It gets an ELF image in
 * memory instead, with a header of our own that lists only the sections below, none of them compressed. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/elf_file.h"

enum view_section {
    VIEW_INFO,
    VIEW_ABBREV,
    VIEW_STR,
    VIEW_LINE,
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
    Dwarf *dwarf; /* NULL if libdw refused the sections */
    Elf *elf;
    struct view_sections sections; /* where each section lies in the image */
    const char *damaged_section;   /* the name of a section that could not be decompressed, or NULL */
    uint8_t *buffer;               /* the image, if it was put together in memory */
    struct mapping *cached;        /* the image, if it came from the cache */
};

/* Opens the DWARF of a module or of its debug file, which must outlast the view. Sections that are not compressed are
 * read in place. Otherwise the inflated image is kept in `cache`, which may be NULL. A file has one view at a time. */
void dwarf_view_init(struct dwarf_view *view, struct elf_file *file, struct cache *cache);

/* Opens a copy of sections that were gathered from several places. */
void dwarf_view_init_copy(struct dwarf_view *view, const struct view_sections *sections);

void dwarf_view_deinit(struct dwarf_view *view);

/* False once the cache's file has been truncated under the view. */
bool dwarf_view_is_intact(const struct dwarf_view *view);

/* The sections of a .dwo or .dwp file, without its line tables. */
struct view_sections view_sections_of_split(struct elf_file *file);
