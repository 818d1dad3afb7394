/* Reads .debug_aranges, which says what unit of DWARF describes an address. libdw's own reader of that section opens
 * every unit, and for the C library that takes longer than anything else in a short run. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/range_map.h"

/* Maps the listed ranges to the offsets of their units in .debug_info. It leaves out those of discarded code, which lie
 * outside the file's instructions, and any list that is not in the usual form of a 64-bit program. */
void unit_ranges_read(struct bytes section, const struct elf_file *file, struct range_map *out);
