/* Shows functions with the cost of each line or instruction. */
#pragma once

#include "annotate/annotation.h"
#include "text/table.h"

struct annotated_function {
    uint32_t function;
    struct annotation *annotation; /* owned */
};

typedef VEC(struct annotated_function) annotated_functions;
void annotated_functions_deinit(annotated_functions *functions);
DEFINE_DEINIT(annotated_functions_deinit, annotated_functions)

/* Prints them to stdout, and their warnings to stderr. JSON and CSV have one table for all. */
void annotations_print(const struct profile *profile, const annotated_functions *functions, enum output_format format);
