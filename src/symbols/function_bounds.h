/* Where functions begin, according to the unwind tables, which stripping leaves in place. */
#pragma once

#include "symbols/elf_file.h"

/* Finds the function around an ELF virtual address. Returns false, and sets nothing, if none is known. */
bool function_bounds(struct elf_file *file, uint64_t address, uint64_t *start_out, uint64_t *size_out);

/* The start of the function around an ELF virtual address, or the address itself if that is not known. Accepts NULL. */
uint64_t function_start(struct elf_file *file, uint64_t address);
