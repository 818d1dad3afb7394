/* Reads what a user types to pick out functions: a name that was copied from a view, or a regular expression.
 *
 * Text without any of a regular expression's special characters matches wherever it occurs in a name. For other text,
 * the first of these that applies decides:
 *
 *   1. With an ellipsis, it is a shortened name, and each ellipsis stands for anything.
 *   2. It is the whole name of some function, in any spelling: `Big::operator+=`, `libfoo.so+0x39c0`.
 *   3. It occurs as whole words in some function's name: `operator[]`, `{{closure}}`.
 *   4. It has the form of an operator, a closure or a marker such as `[wait: lock]`, and so matches nothing here.
 *   5. It is a POSIX extended regular expression. */
#pragma once

#include "analysis/recording.h"

/* Gives an error for text that can be neither a name nor a regular expression. It needs no recording. */
struct error *pattern_check(const char *pattern);

/* Says for each function id whether any of the patterns matches it; the caller frees `*out`. `patterns` ends with NULL.
 * `with_closures` adds the closures of each match. `*unmatched` is the first pattern that matches nothing, or NULL. */
struct error *patterns_match(const struct recording *recording, const char *const *patterns, bool with_closures,
                             bool **out, const char **unmatched);

/* Tells whether a function's name holds the text of a search, in any letter case and in any spelling. */
bool search_finds(const char *search, const char *name);
