/* What the loaders of a recording share. Private to recording.c, dictionary.c, shape.c and names/. */
#pragma once

#include "analysis/names/functions.h"
#include "analysis/recording.h"
#include "analysis/shape.h"
#include "base/intern.h"

/* This translates ids in the file to ids in memory. */
typedef VEC(uint32_t) id_table;

struct stack_links {
    uint32_t first_child, next_sibling;
};

struct recording_index {
    struct outline outline; /* its interner holds the names of code too */
    bool is_outline;
    struct {
        size_t files, functions, source_lines, frames, stacks;
    } capacity;

    id_table stored_files, stored_functions, stored_locations, stored_stacks;
    struct function_index functions;
    struct map file_ids;           /* by the id of the path */
    struct map places;             /* numbers the pairs (file, line) */
    struct map source_line_ids;    /* by function and place */
    struct map stack_ids;          /* by parent and frame, for the children that `links` does not list */
    VEC(struct stack_links) links; /* by stack */

    VEC(uint8_t) system_call_roles; /* an enum system_call_role for each function */

    VEC(const char *) run_names; /* by module; NULL where that is its own name */
    bool uses_run_names;

    struct shape shape;
    id_table shaped_stacks, tidied_stacks, tidied_sites; /* 0, or no element, for a stack that stays as it is */
    VEC(bool) recorded_stacks;                           /* empty unless some stacks were made by rewriting */
    bool *hidden_functions;
    const char *unmatched_hide;
    uint32_t hidden_stack; /* the marker [hidden], once a shape has needed it */
};

/* Appends to one of the recording's arrays, and gives the new id. */
#define RECORDING_APPEND(recording, array, count, ...)                                                   \
    ({                                                                                                   \
        __typeof__(*(recording)->array) appended_ = __VA_ARGS__;                                         \
        (recording)->array = vec_reserve((recording)->array, &(recording)->index->capacity.array,        \
                                         (size_t)(recording)->count + 1, sizeof(__typeof__(appended_))); \
        (recording)->array[(recording)->count] = appended_;                                              \
        (recording)->count++;                                                                            \
    })

/* Adds the blank elements and the built-in markers. */
void dictionary_init(struct recording *recording);

/* Reads the files, functions, locations and stacks that are new. The modules must have been read first. */
struct error *dictionary_load(struct recording *recording);

/* These give the id of a stack, which they add unless it is known. A marker is a stack of one frame. */
uint32_t dictionary_add_stack(struct recording *recording, uint32_t parent, uint32_t frame);
uint32_t dictionary_add_marker(struct recording *recording, const char *name);

/* Works out the shaped and the tidy form of every stack afresh. */
struct error *shape_apply(struct recording *recording);

void dictionary_deinit(struct recording *recording);
