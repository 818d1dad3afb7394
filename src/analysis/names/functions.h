/* Decides which of a recording's stored functions are one function, and what each is called.
 *
 * A function may be stored several times: a constructor has two symbols, and a generic Rust function has one for each
 * set of type arguments. Distinct functions may share a stored name, as overloads do. Such namesakes are told apart by
 * their signature, which is the name with its parameters, and otherwise by the line at which they are defined. Where
 * a recording has namesakes with different signatures, each is called by its signature. */
#pragma once

#include "analysis/recording.h"
#include "base/map.h"
#include "base/vec.h"

/* A symbol that a function was stored with. */
struct function_symbol {
    uint32_t function;
    const char *linkage;
};

/* Part of a recording's index. Zeroed, it is empty. Only `symbols` is for other files to read. */
struct function_index {
    VEC(struct function_symbol) symbols;
    VEC(struct namesakes) by_name;    /* by the id of a string */
    VEC(const char *) signatures;     /* by function; worked out only for those with namesakes */
    struct map places, groups;        /* number the pairs (module, file) and (name, place) */
    struct map by_signature, by_line; /* from a group and one of these to a function */
    uint32_t named_count;             /* the functions below this have their `name` and `name_id` */
};

/* Gives the id of the function, which is added unless it is known. `function.name` is the stored name. */
uint32_t functions_add(struct recording *recording, struct function function);

/* Sets `name` and `name_id`, after functions have been added. It may rename earlier ones. */
void functions_assign_names(struct recording *recording);

void function_index_deinit(struct function_index *index);

/* Format 1 does not number closures, so in such a file all namesakes of one source file are one function. */
bool functions_are_merged(const struct recording *recording);

/* The signature for a linkage name, from malloc; NULL if there is none. Accepts NULL. */
char *linkage_signature(const char *linkage);
