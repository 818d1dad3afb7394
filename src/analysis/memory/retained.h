/* What keeps the live blocks alive: a tree of paths from the roots, with bytes and blocks. */
#pragma once

#include "analysis/profile.h"
#include "base/vec.h"

/* Step 0 is the top, and its children are the roots. The steps are in depth-first order, with the largest of siblings
 * first. */
struct retained_step {
    uint32_t parent, depth; /* a root has depth 1 */
    uint32_t frame;
    uint32_t child_count;
    uint32_t end;          /* the first step after those below this one */
    int64_t bytes, blocks; /* with those of the steps below */
    int64_t own_bytes;
};

struct retained {
    const struct recording *recording;
    struct profile *profile; /* of the bytes that are in the tree */
    VEC(struct retained_step) steps;
};

/* With `site`, only the blocks that were allocated there count. It is a glob on a function's name, or FILE:LINE. */
struct error *retained_read(const struct recording *recording, const struct selection *selection, const char *site,
                            struct retained **out);
void retained_destroy(struct retained *retained);
DEFINE_CLEANUP(retained_destroy, struct retained *)

const char *retained_name(const struct retained *retained, uint32_t step);

/* Gives "root", "field", "class", "site", "shared" or "owners". */
const char *retained_kind(const struct retained *retained, uint32_t step);

/* Lists the largest owners of the blocks from a stack's last frame, such as "g_registry.audit (3.20 MiB)". Gives NULL
 * if none is known. The caller frees the text. */
struct error *retained_describe_owners(const struct recording *recording, const struct selection *selection,
                                       uint32_t site, char **out);
