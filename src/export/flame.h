/* A tree of calls merged by function name, with two values at each node, from profiles of any recordings. */
#pragma once

#include "analysis/names/matching.h"
#include "analysis/profile.h"
#include "base/intern.h"

enum side {
    BEFORE,
    AFTER,
    SIDE_COUNT,
};

/* Node 0 is the root. parent < id. */
struct flame_node {
    uint32_t parent;
    uint32_t name;
    int64_t self[SIDE_COUNT];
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
    struct matching matching;             /* empty unless two recordings are compared */
};

void flame_init(struct flame *flame);
void flame_deinit(struct flame *flame);
DEFINE_DEINIT(flame_deinit, struct flame)

/* Call before adding profiles of two builds, so that their functions get the same names as in a diff's table. */
void flame_match(struct flame *flame, const struct recording *before, const struct recording *after);

/* The profile's recording must outlive the flame. */
void flame_add(struct flame *flame, const struct profile *profile, enum side side);
