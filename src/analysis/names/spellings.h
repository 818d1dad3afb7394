/* Tries a pattern against every way in which a user may write a function's name.
 *
 * These are always tried: the stored name, the name that it shares with the other closures of its function, and the
 * text of a legacy Rust symbol. Parameters and the type arguments of v0 symbols are tried only on request, or else
 * `--ignore string` would drop every function that takes a string. */
#pragma once

#include "analysis/recording.h"

struct name_test {
    bool (*matches)(const char *name, void *context);
    void *context;
    bool with_closures;   /* a closure or an async body also passes if the function that it is written in does */
    bool with_parameters; /* "work(int)" */
    bool with_arguments;  /* "app::parse::<u32>" */
};

/* Gives the test that a function passes if `text` is its name, whole or as a view has shortened it. */
struct name_test name_test_exact(const char *text, bool with_closures);

/* Whether a pattern has a parameter list. `open` is how it writes a literal opening parenthesis. */
bool pattern_has_parameters(const char *pattern, const char *open);

/* For a name that is known only as text. */
bool name_passes(const struct name_test *test, const char *name);

/* For each function id, whether one of its spellings passes. The caller frees it. */
bool *functions_passing(const struct recording *recording, const struct name_test *test);
