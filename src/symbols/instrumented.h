/* Finds the functions that were built with -finstrument-functions, by reading their code. A function without a traced
 * call was never called only if it is one of these. */
#pragma once

#include "symbols/symtab.h"

typedef void instrumented_visit_fn(const struct symbol *symbol, void *context);

/* Visits each function that passes its own address to the entry hook. It knows the code of x86-64 only, and visits
 * nothing for another CPU. `file` may be NULL. */
void instrumented_functions_visit(struct elf_file *file, struct symtab *symtab, instrumented_visit_fn *visit,
                                  void *context);
