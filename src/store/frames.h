/* Writes what locations mean: the tables `frame`, `function` and `file`. A function or a file is written only once. */
#pragma once

#include "store/writer.h"

struct frame_writer;

/* NULL and 0 are "not known". */
struct store_frame {
    const char *name, *linkage, *defined_in; /* of the function */
    uint32_t defined_at;
    const char *file;
    uint32_t line;
};

/* Reads the functions and files that the recording already holds. */
struct frame_writer *frame_writer_create(struct store_writer *store);
void frame_writer_destroy(struct frame_writer *frames); /* accepts NULL */

/* Depth 0 is the innermost frame. `module` is 0 for a marker. */
void frame_write(struct frame_writer *frames, uint32_t location, size_t depth, uint32_t module,
                 const struct store_frame *frame);
