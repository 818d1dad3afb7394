/* Rewrites a recording's stacks, without changing any total.
 *
 * A stack is rewritten in two steps. The user's options give its *shaped* form, which every view and export shows.
 * Views for people then *tidy* that: they leave out the frames that only start a program or a thread, and the pieces of
 * the C++ or Rust standard library that were inlined. Both forms are stacks of the same recording, beside the recorded
 * ones, and a filter picks among them. */
#pragma once

#include "analysis/recording.h"

/* A shape that is all zeros changes nothing. */
struct shape {
    const char *const *hide; /* patterns of analysis/names/pattern.h, ending with NULL; or NULL */
    bool no_inline;          /* leaves physical functions only */
    bool fold_recursion;     /* a b a b c becomes a b c */
    bool tidies;             /* the tidy forms are wanted too */
};

/* Gives the recording this shape, also for what later refreshes add. It adds stacks, so like a refresh it ends the life
 * of every filter and profile. The patterns must outlive the recording, or the next call. */
struct error *recording_reshape(struct recording *recording, const struct shape *shape);

const struct shape *recording_shape(const struct recording *recording);

/* Tells whether the user's options change any stack. */
bool recording_is_shaped(const struct recording *recording);

/* Gives the first pattern of `hide` that matches nothing, or NULL. */
const char *shape_unmatched(const struct recording *recording);

bool function_is_hidden(const struct recording *recording, uint32_t function);

/* The first takes a recorded stack, and the second a shaped one. Each leaves its own result as it is. */
uint32_t stack_shaped(const struct recording *recording, uint32_t stack);
uint32_t stack_tidied(const struct recording *recording, uint32_t stack);

/* Tidies a stack that was cut at its site. Since no cost is left to the standard library, its frames also go from
 * between the user's, as those of an iterator that calls a closure. */
uint32_t site_tidied(const struct recording *recording, uint32_t stack);

/* Tells a stack that is in the file, or is part of one that is, from one that only rewriting has made. */
bool stack_is_recorded(const struct recording *recording, uint32_t stack);

/* For each stack, whether it has done no more than start the program or a thread. `roles` is from frame_roles_find().
 * The caller frees the result. */
bool *starting_stacks_find(const struct recording *recording, const uint8_t *roles);
