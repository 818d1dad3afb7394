/* Matches functions between recordings of different builds, by giving them names that hold in all of them.
 *
 * The overloads of a function form a family, as do its closures. If no recording has two members of a family, the whole
 * family gets one name, so a changed parameter or a renumbered closure does not matter. Otherwise each member keeps its
 * own name, unless some recording cannot tell the members apart. */
#pragma once

#include "analysis/recording.h"
#include "base/intern.h"

struct matching {
    struct interner names; /* the common names; 0 is "" */
    VEC(struct matched_recording {
        const struct recording *recording;
        uint32_t *name_of_function;
    })
    recordings;
};

/* Where the names of a family differ between recordings, those of the last one are used. */
void matching_init(struct matching *matching, const struct recording *const *recordings, size_t count);
void matching_deinit(struct matching *matching);
DEFINE_DEINIT(matching_deinit, struct matching)

/* For each function of one of the recordings, the id of its name in `names`. */
const uint32_t *matching_names(const struct matching *matching, const struct recording *recording);
