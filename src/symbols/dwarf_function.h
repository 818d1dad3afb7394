/* Names functions, so that a function has one name whether it was inlined, cloned or called. */
#pragma once

#include "symbols/resolver.h"

struct symbols_function function_from_symbol(struct resolver *resolver, const char *symbol);

/* `die` is a function or an inlined call. The name is NULL if the DWARF gives none. */
struct symbols_function function_from_entry(struct resolver *resolver, Dwarf_Die *die);

/* The name alone, which saves reading the unit's line table. */
const char *function_name_from_entry(struct resolver *resolver, Dwarf_Die *die);
