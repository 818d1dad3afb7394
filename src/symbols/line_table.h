/* A unit's DWARF line table, versions 2 to 5.
 *
 * libdw merges all of a unit's sequences by address, so the rows of functions that the linker discarded, and moved to
 * address 0, mingle with those of real code. This reader keeps sequences apart. */
#pragma once

#include "base/intern.h"
#include "symbols/elf_file.h"
#include "symbols/range_map.h"

struct line_sections {
    struct bytes line, line_str, str;
};

struct line_file {
    const char *name; /* NULL if unreadable */
    uint64_t directory;
    const char *path; /* worked out on first use */
};

struct line_row {
    uint64_t address;
    uint32_t file, line;
};

struct line_sequence {
    size_t first_row, row_count;
};

/* All zeros is an empty table. */
struct line_table {
    VEC(struct line_file) directories;
    VEC(struct line_file) files;
    VEC(struct line_row) rows;
    VEC(struct line_sequence) sequences;
    struct range_map ranges; /* to sequences */
};

/* Reads as much as is sound, and returns whether that was all of it. Sequences outside the code of `file` are dropped;
 * with a NULL file, none are read. */
bool line_table_init(struct line_table *table, const struct line_sections *sections, uint64_t offset,
                     const char *unit_directory, const struct elf_file *file);
void line_table_deinit(struct line_table *table);

/* NULL if no row covers the address. */
const struct line_row *line_table_find(struct line_table *table, uint64_t address);

/* The path of a file, interned in `strings`; NULL for a bad index. */
const char *line_table_path(struct line_table *table, uint64_t index, struct interner *strings);
