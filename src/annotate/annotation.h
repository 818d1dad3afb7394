/* A function's source, or its instructions, with the cost of each. Unlike every other view, this reads files beside the
 * recording: the source, and the module that holds the code. */
#pragma once

#include "analysis/profile.h"
#include "base/intern.h"
#include "base/vec.h"

enum annotation_kind {
    ANNOTATION_LINE,    /* a line of the function's own source; line 0 takes what has none */
    ANNOTATION_INLINED, /* a line of another function, which was inlined into the line above */
    ANNOTATION_INSTRUCTION,
    ANNOTATION_TITLE, /* the file, or the function in a module, that the following rows belong to */
    ANNOTATION_GAP,   /* lines without cost are left out here */
};

/* Among instructions, the lines only say where those come from, and have no cost of their own. */
struct annotation_row {
    enum annotation_kind kind;
    const char *text;     /* never NULL; tabs are expanded */
    const char *function; /* the inlined one, or NULL */
    const char *file;     /* may be NULL */
    uint32_t line;
    uint64_t address;
    struct estimate self, total;
};

struct annotation_request {
    uint32_t function; /* or 0, for all the code that has lines in `file` */
    uint32_t file;
    bool has_instructions; /* This needs a function. */
    bool has_whole_files;  /* Otherwise the source is only that of the function. */
};

struct annotation {
    VEC(struct annotation_row) rows;
    struct estimate self, total; /* of the function, as `sonde top` gives them */
    struct interner warnings;    /* sentences */
    struct interner strings;
};

/* With instructions, it is an error if a module is gone or is no longer the build that was recorded. */
struct error *annotation_create(const struct profile *profile, struct annotation_request request,
                                struct annotation **out);
void annotation_destroy(struct annotation *annotation); /* accepts NULL */
DEFINE_CLEANUP(annotation_destroy, struct annotation *)

static inline bool annotation_has_cost(const struct annotation_row *row)
{
    return row->total.value || row->self.value;
}

/* Gives a row's text as the views show it: an instruction has its address, and an inlined line its function and place.
 * The caller frees it. */
char *annotation_describe(const struct annotation_row *row);

const char *annotation_kind_name(enum annotation_kind kind);
