/* Numbers lambdas and closures, where their symbols do not. The numbers follow the order of the source within the
 * enclosing function, so they stay the same when lines move or the optimizer decides otherwise. */
#pragma once

#include "symbols/dwarf_units.h"

/* What is known of the unnamed class of a C++ lambda. */
struct lambda {
    Dwarf_Die call;  /* its operator() */
    unsigned number; /* from 1 */
};

/* False if `type` is not the class of a lambda. */
bool lambda_find(struct dwarf_units *units, Dwarf_Die *type, struct lambda *out);

/* Turns each "{{closure}}" in the name of a legacy Rust symbol into "{closure#N}", as v0 has it. The numbers are those
 * of the scopes around the function's `declaration`. The result is from malloc, and NULL if they do not fit the name.
 */
char *rust_number_closures(struct dwarf_units *units, Dwarf_Die *declaration, const char *name);
