/* What the analyses of memory share: a selection with whole stacks, and the site of each stack. */
#pragma once

#include "analysis/selection.h"

struct memory_scope {
    const struct recording *recording;
    struct selection selection; /* the caller's, but it cuts no stack */
    struct filter *filter;      /* of that selection; it also cuts each stack at its site */
};

/* `selection` may be NULL. */
struct error *memory_scope_init(struct memory_scope *scope, const struct recording *recording,
                                const struct selection *selection);
void memory_scope_deinit(struct memory_scope *scope);
DEFINE_DEINIT(memory_scope_deinit, struct memory_scope)

/* Tells whether some selected process recorded the source. */
bool memory_scope_has(const struct memory_scope *scope, enum source source);

/* Gives "parse (parser.c:41)", or "parse (libjson.so.1)" without line information. The caller frees it. */
char *describe_site(const struct recording *recording, uint32_t stack);
