/* Whose code a function is, which is what its colour says in a flame graph. */
#pragma once

#include "analysis/selection.h"

/* In the order of KINDS in web/model/report.js. */
enum code_kind {
    CODE_OWN,
    CODE_LIBRARY,
    CODE_SYSTEM, /* the C library, the loader and the language runtimes */
    CODE_WAIT,
    CODE_MARKER,
    CODE_KIND_COUNT,
};

struct code_kinds {
    uint8_t *of_function; /* enum code_kind */
    bool *own_lines;      /* by source line: whether --own would stop there */
};

/* Of the selection, which may be NULL, only `own_path` matters. */
struct error *code_kinds_init(struct code_kinds *kinds, const struct recording *recording,
                              const struct selection *selection);
void code_kinds_deinit(struct code_kinds *kinds);
DEFINE_DEINIT(code_kinds_deinit, struct code_kinds)

/* The name of its colour in web/palette.css. */
const char *code_kind_name(enum code_kind kind);

/* Gives the opacity of a function's box. It depends on the name alone, and tells neighbours of one colour apart. */
double code_shade(const char *name);
