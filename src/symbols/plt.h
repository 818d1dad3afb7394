/* Names the stubs of the procedure linkage table, which have no symbols. */
#pragma once

#include "symbols/symtab.h"

/* The symbol of the function that the stub at `address` jumps to; NULL if it is not in such a stub. */
const char *plt_target(struct elf_file *file, struct symtab *symtab, uint64_t address);

/* Likewise for the function whose address the loader puts in this slot of the global offset table. */
const char *plt_slot_target(struct elf_file *file, struct symtab *symtab, uint64_t slot);
