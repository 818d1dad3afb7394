/* Names functions, so that a function has one name whether it was inlined, cloned or called. */
#pragma once

#include "symbols/resolver.h"

struct symbols_function function_from_symbol(struct resolver *resolver, const char *symbol);

/* `die` is a function or an inlined call. The name is NULL if the DWARF gives none. */
struct symbols_function function_from_entry(struct resolver *resolver, Dwarf_Die *die);

/* The name and linkage alone, which saves reading the unit's line table. */
struct symbols_function function_names_from_entry(struct resolver *resolver, Dwarf_Die *die);
