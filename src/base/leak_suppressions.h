/* Suppressions name the leaks that are not to be reported. They are read from the files of LeakSanitizer and of
 * valgrind, and match as they do in those tools. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/map.h"
#include "base/vec.h"

/* One line of the stack in a suppression of valgrind's. */
struct frame_pattern {
    enum {
        FRAME_ANY_NUMBER, /* "..." */
        FRAME_FUNCTION,   /* "fun:" */
        FRAME_MODULE,     /* "obj:" */
        FRAME_SOURCE,     /* "src:" */
    } kind;
    char *glob;
    uint32_t line; /* of a source file, or 0 for any */
};

struct suppression {
    char *name;                       /* LeakSanitizer's pattern, or "{ NAME }" for a suppression of valgrind's */
    VEC(struct frame_pattern) frames; /* Only valgrind's have any. */
    bool takes_definite, takes_indirect;
};

/* Returns what a listing shows before a suppression's name, so that it looks as it does in its file. */
const char *suppression_prefix(const char *name);

/* Zeroed, it is empty. */
struct suppressions {
    VEC(struct suppression) items;
};

void suppressions_deinit(struct suppressions *suppressions);
DEFINE_DEINIT(suppressions_deinit, struct suppressions)

/* Adds the suppressions of a file, in either format. Errors have STATUS_USAGE, and name the line. */
struct error *suppressions_load(struct suppressions *suppressions, const char *path);

/* The same for the file's text, which it changes. */
struct error *suppressions_parse(struct suppressions *suppressions, const char *path, char *text);

/* ---- Matching (leak_matching.c) ---- */

/* LeakSanitizer's rule: a pattern matches any part of the text, * stands for anything, and ^ and $ anchor it. */
bool suppression_matches(const char *pattern, const char *text);

/* Any of the names may be NULL. They must stay in place for as long as the matcher lives. */
struct suppression_frame {
    const char *function, *linkage, *file, *module;
    uint32_t line;
};

/* What a suppression can say about lost blocks, besides their stack. */
struct suppression_leak {
    const char *entry;       /* the symbol of the function that allocated them, such as "calloc"; NULL if not known */
    bool has_unknown_module; /* A frame lay in no loaded module at the time of the scan. */
    bool is_direct, is_in_cycle;
};

/* Set `suppressions`, and zero the rest. It remembers what each frame matched, since stacks share most of theirs. */
struct suppression_matcher {
    const struct suppressions *suppressions;
    VEC(struct suppression_frame) frames;
    struct map name_of_frame;
};

void suppression_matcher_deinit(struct suppression_matcher *matcher);
DEFINE_DEINIT(suppression_matcher_deinit, struct suppression_matcher)

/* Push the leak's frames onto `matcher->frames`, innermost first, and then call this, which removes them again. Returns
 * the name of a suppression that matches, or NULL. */
const char *suppression_matcher_match(struct suppression_matcher *matcher, const struct suppression_leak *leak);

struct suppression_edge {
    uint32_t holder, held;
};

/* Suppresses what suppressed blocks point to. `patterns` has one entry for each node of a graph. Each node that is
 * NULL, and can be reached from one that is not, gets that one's pattern. Edges must be within the graph. */
void suppressions_spread(const char **patterns, size_t node_count, const struct suppression_edge *edges,
                         size_t edge_count);
