/* Finds how far into a block the program may have written.
 *
 * An allocator often gives more than was asked for. A program that calls malloc_usable_size() may keep pointers in that
 * slack, so from its first call on a scan reads the slack too. In any other program the slack holds only stale data.
 *
 * Nothing shows whether the program asks an allocator that is built in. Its slack is always read, and its hooks clear
 * that of stale pointers. */
#pragma once

#include <link.h>

#include "runtime/leaks/leak_index.h"
#include "runtime/leaks/leak_space.h"

/* The end of the part of the block that a scan reads. */
uintptr_t leak_slack_end(struct leak_space *space, const struct leak_block *block);

/* Notes whether the module asks a shared allocator for sizes under a name that has no hook, such as sallocx(). */
void leak_slack_examine(const struct link_map *module);

/* Whether the program uses the slack, and glibc turned out not to keep its size where a scan looks for it. */
bool leak_slack_is_unknown(void);
