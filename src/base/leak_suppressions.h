/* LeakSanitizer's suppression files: reading them, matching names, and following what suppressed blocks point to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

/* Zeroed, it is empty. */
struct suppressions {
    VEC(char *) patterns;
};

void suppressions_deinit(struct suppressions *suppressions);
DEFINE_DEINIT(suppressions_deinit, struct suppressions)

/* Adds the patterns of a file. Errors have STATUS_USAGE, and name the line. */
struct error *suppressions_load(struct suppressions *suppressions, const char *path);

/* A pattern matches any part of the text; * stands for anything, and ^ and $ anchor it. */
bool suppression_matches(const char *pattern, const char *text);

/* The first pattern that matches a frame, or NULL. Any of the names may be NULL. */
const char *suppressions_match_frame(const struct suppressions *suppressions, const char *function, const char *linkage,
                                     const char *file, const char *module);

struct suppression_edge {
    uint32_t holder, held;
};

/* `patterns` has one entry for each node of a graph. Each node that is NULL, and can be reached from one that is not,
 * gets that one's pattern. Edges must be within the graph. */
void suppressions_spread(const char **patterns, size_t node_count, const struct suppression_edge *edges,
                         size_t edge_count);
