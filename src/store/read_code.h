/* Reads the code that a recording refers to: source files, functions, code addresses and stacks.
 *
 * Each kind is numbered from 1 without gaps and is visited in that order, so no id is passed. Every id that refers to
 * another kind has been checked against what was visited before, and 0 means "none". Text is valid during the visit. */
#pragma once

#include "store/reader.h"

struct stored_function {
    const char *name;
    const char *linkage; /* NULL if it equals the name */
    uint32_t module, file, line;
};

/* One of the functions at a code address, which is called a location. They are visited innermost first. A location
 * without a name has a single frame, whose function is 0. */
struct stored_frame {
    bool begins_location; /* otherwise the previous frame was inlined into this one */
    uint32_t module, function, file, line;
    uint64_t address;
    uint64_t into_function; /* how far an unnamed address lies past the start of its function */
};

struct code_visitor {
    struct error *(*file)(const char *path, void *context);
    struct error *(*function)(const struct stored_function *function, void *context);
    struct error *(*frame)(const struct stored_frame *frame, void *context);
    /* The stack is `parent` with one more location, which is never 0, at its inner end. */
    struct error *(*stack)(uint32_t parent, uint32_t location, void *context);
};

/* How many of each kind the caller has already, counting the unused id 0. */
struct code_counts {
    size_t modules, files, functions, locations, stacks;
};

/* Visits everything beyond `known`. Call it inside a snapshot. */
struct error *read_code(struct reader *reader, struct code_counts known, const struct code_visitor *visitor,
                        void *context);

/* Gives the name of every function that a module defines, whether it ran or not, each ended by a NUL. The caller frees
 * `*names`. Both outputs are left alone if the recording has no such list. */
struct error *read_function_names(struct reader *reader, uint32_t module, char **names, size_t *size);
