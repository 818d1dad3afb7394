/* A tree of calls merged by function name, from profiles of any recordings. */
#pragma once

#include "analysis/names/matching.h"
#include "analysis/profile.h"
#include "base/intern.h"

/* Node 0 is the root. parent < id. */
struct flame_node {
    uint32_t parent;
    uint32_t name;
};

/* The first function seen with a name. */
struct flame_function {
    const struct recording *recording;
    uint32_t id;
};

struct flame {
    VEC(struct flame_node) nodes;
    struct interner names;                /* name 0 is the root's */
    VEC(struct flame_function) functions; /* by name */
    struct map children;                  /* by (parent, name) */
    const struct matching *matching;
};

/* `matching` gives the functions of several builds their common names. It is NULL for a single recording. */
void flame_init(struct flame *flame, const struct matching *matching);
void flame_deinit(struct flame *flame);
DEFINE_DEINIT(flame_deinit, struct flame)

/* Adds the profile's stacks, and gives the weight that ends at each node that exists so far. The caller frees that. The
 * profile's recording must outlive the flame. */
struct estimate *flame_add(struct flame *flame, const struct profile *profile);
