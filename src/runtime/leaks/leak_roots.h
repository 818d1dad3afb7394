/* The roots of a leak scan: variables, stacks, registers, TLS, the program's mappings, and the loader's blocks. */
#pragma once

#include "runtime/leaks/leak_marks.h"
#include "runtime/leaks/leak_threads.h"

/* Learns the layout of a thread's TLS, at start-up. */
void leak_roots_init(void);

/* `regs` are those of the scanning thread's innermost frame that counts. */
void leak_mark_roots(struct leak_marker *marker, const struct parked_threads *threads, const struct thread *self,
                     const struct unwind_regs *regs);

/* For a process with blocks that are not in the table, as after a fork. Any of them may point to one that is, so all
 * anonymous memory that is neither a known block nor Sonde's is taken for a root. */
void leak_mark_unknown_memory(struct leak_marker *marker);
