/* What the two loaders of a recording share. Private to recording.c and dictionary.c. */
#pragma once

#include "analysis/recording.h"
#include "base/intern.h"

/* From ids in the file to ids in memory. */
typedef VEC(uint32_t) id_table;

struct stack_links {
    uint32_t first_child, next_sibling;
};

struct recording_index {
    struct interner strings;
    bool is_outline;
    struct {
        size_t runs, provenance, processes, threads, phases, notices, modules;
        size_t files, functions, source_lines, frames, stacks, checkpoints;
    } capacity;

    id_table stored_files, stored_functions, stored_locations, stored_stacks;
    id_table first_function_named; /* by the id of a string */
    struct map file_ids;           /* by the id of the path */
    struct map places;             /* numbers the pairs (module, file) and (file, line) */
    struct map function_ids;       /* by name and place */
    struct map source_line_ids;    /* by function and place */
    struct map stack_ids;          /* by parent and frame, for the children that `links` does not list */
    VEC(struct stack_links) links; /* by stack */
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

/* The recording's own copy of a column, or `fallback` for NULL. */
static inline const char *recording_text(struct recording *recording, sqlite3_stmt *row, int column,
                                         const char *fallback)
{
    const char *text = row_text(row, column);
    text = text ? text : fallback;
    return text ? intern_text(&recording->index->strings, text) : NULL;
}

/* Column 0 must be `next`, since ids count without gaps. */
struct error *recording_expect_id(const struct recording *recording, sqlite3_stmt *row, size_t next);

/* Reads an id that must be at least `low` and below `count`. NULL is 0. */
struct error *recording_read_id(const struct recording *recording, sqlite3_stmt *row, int column, uint32_t low,
                                size_t count, uint32_t *out);

/* The blank elements and the built-in markers. */
void dictionary_init(struct recording *recording);

/* Reads the files, functions, locations and stacks that are new. Needs the modules. */
struct error *dictionary_load(struct recording *recording);

void dictionary_deinit(struct recording *recording);
