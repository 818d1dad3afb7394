/* Lists every function that a module defines, so that a budget can tell one that cost nothing from a mistyped name. */
#pragma once

#include "symbols/resolver.h"

/* Adds the name of every function symbol and, if asked, of every function that was inlined. It also adds the longer
 * spellings that a rule may use: overloads with their parameters, and Rust functions with their type arguments. It
 * lists instrumented functions a second time, with a mark. */
void function_list_collect(struct resolver *resolver, bool with_inlined, struct interner *names);
