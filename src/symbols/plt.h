/* Names the stubs of the procedure linkage table, which have no symbols. */
#pragma once

#include "symbols/symtab.h"

/* The symbol of the function that the stub at `address` jumps to; NULL if it is not in such a stub. */
const char *plt_target(struct elf_file *file, struct symtab *symtab, uint64_t address);
