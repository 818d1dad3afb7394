/* Lists every function that a module defines, so that a budget can tell one that cost nothing from a mistyped name. */
#pragma once

#include "symbols/resolver.h"

/* Adds the name of every function symbol and, if asked, of every function that was inlined. It also adds the longer
 * spellings that a rule may use: overloads with their parameters, and Rust functions with their type arguments. It
 * lists instrumented functions a second time, with a mark. */
void function_list_collect(struct resolver *resolver, bool with_inlined, struct interner *names);

typedef void inlined_visit_fn(struct symbols_function function, void *context);

/* Visits each function that was inlined somewhere, perhaps more than once. Returns false if there is no DWARF to tell.
 */
bool function_list_visit_inlined(struct resolver *resolver, inlined_visit_fn *visit, void *context);
