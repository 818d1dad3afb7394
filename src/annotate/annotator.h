/* What the files of this folder share while an annotation is made. */
#pragma once

#include "analysis/names/source_text.h"
#include "annotate/annotation.h"
#include "base/map.h"
#include "symbols/elf_file.h"

/* The cost at a line of the function, at a line that was inlined into that one, or at an address. */
struct place_cost {
    uint32_t file, line;
    uint32_t inlined; /* a source line, or 0 */
    uint32_t module;
    uint64_t address;
    bool is_hosted; /* The function was inlined at this address. */
    struct estimate self, total;
    uint32_t latest_stack; /* It keeps a recursion from being counted twice. */
};

struct annotator {
    const struct recording *recording;
    struct annotation_request request;
    struct annotation *annotation;
    VEC(struct place_cost) costs; /* by address with instructions, and otherwise by line */
    struct map sources;           /* from a path among the annotation's strings to its struct source_text, or NULL */
    int64_t built;                /* the Unix time in seconds of the function's module, or 0 */
};

/* ---- annotation.c ---- */

void annotator_warn(struct annotator *annotator, const char *format, ...) PRINTF_LIKE(2);

/* Reads the function's own source once, and warns if it is missing or has changed. Gives NULL if it cannot be read. */
const struct source_text *annotator_own_source(struct annotator *annotator, const char *path);

/* Adds a row, and copies its strings. If its text is NULL, it gets that of its file and line. */
void annotator_add(struct annotator *annotator, struct annotation_row row);

/* ---- lines.c ---- */

void annotate_lines(struct annotator *annotator);

/* ---- instructions.c ---- */

/* Opens a module's file, if that is still the build that was recorded. */
struct error *recorded_module_open(const struct recording *recording, uint32_t module, struct elf_file **out);

struct error *annotate_instructions(struct annotator *annotator);
