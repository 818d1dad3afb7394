/* Marks the roots of a leak scan, which are the places where a pointer keeps a block alive without another block: the
 * variables, stacks, registers and thread-local variables, the program's own mappings, and the loader's blocks. */
#pragma once

#include "runtime/leaks/leak_marks.h"
#include "runtime/leaks/leak_threads.h"

/* Learns where a thread's variables lie, at start-up. */
void leak_roots_init(void);

/* Whether glibc did not tell where a thread's variables lie, or told something that is not true. */
bool leak_roots_guess_tls(void);

/* `regs` are the scanning thread's, as they are in the innermost frame that can hold a pointer of the program's. */
void leak_mark_roots(struct leak_marker *marker, const struct parked_threads *threads, const struct thread *self,
                     const struct unwind_regs *regs);

/* Marks an array of pointers that ends with NULL, such as the arguments of an exec, and what they point to. */
void leak_mark_list(struct leak_marker *marker, char *const *list);

/* For a process with blocks that are not in the table, as after a fork. Any of them may point to one that is, so all
 * anonymous memory that is neither a known block nor Sonde's is taken for a root. */
void leak_mark_unknown_memory(struct leak_marker *marker);
