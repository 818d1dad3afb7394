/* Writes the parameters of a C++ function from its DWARF, for the functions to which gcc gives no linkage name. They
 * are spelled as the demangler would spell them, as far as the DWARF tells. */
#pragma once

#include "base/buffer.h"
#include "symbols/dwarf_units.h"

/* Appends the list, such as "(char const*, int)". `function` is the function's declaration. */
void signature_append_parameters(struct dwarf_units *units, Dwarf_Die *function, struct buffer *out);

/* Whether it is a member function that is declared const. */
bool signature_is_const(Dwarf_Die *function);

/* Appends the DW_AT_name of a function, a type or a namespace. If it is too long, its template arguments become "<…>".
 */
void signature_append_name(struct buffer *out, const char *name);
