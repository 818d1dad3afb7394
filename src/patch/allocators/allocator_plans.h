/* Plans the patches for every allocator that a module holds. */
#pragma once

#include "base/buffer.h"
#include "symbols/elf_file.h"

/* Appends one struct region_allocator_plan for each allocator, without its unused entries. `debug` may be NULL. Returns
 * false if the answer is not worth keeping, because the disassembler could not be loaded. The plans then say so. */
bool allocator_plans_make(struct elf_file *file, struct elf_file *debug, struct buffer *plans);
