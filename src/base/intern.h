/* A set of strings, numbered 0, 1, 2... in the order first seen. Zeroed, it is empty. Its strings never move. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct interned {
    const char *text; /* ends with a NUL, after `length` bytes */
    size_t length;
};

struct interner {
    VEC(struct interned) strings; /* by id */
    struct map ids;               /* by hash; a colliding string takes the next free hash */
    VEC(char *) blocks;
    char *spare;
    size_t spare_size;
};

void interner_deinit(struct interner *interner);
DEFINE_DEINIT(interner_deinit, struct interner)

/* The string's id. It is new if it equals what interner_count() was before. The bytes may hold NULs. */
uint32_t intern_bytes(struct interner *interner, const void *bytes, size_t length);
uint32_t intern(struct interner *interner, const char *text);

/* Looks up without adding. */
bool interner_find(const struct interner *interner, const char *text, uint32_t *out);

static inline const char *interner_text(const struct interner *interner, uint32_t id)
{
    return interner->strings.items[id].text;
}

static inline uint32_t interner_count(const struct interner *interner)
{
    return (uint32_t)interner->strings.count;
}

/* The interner's own copy of `text`: equal strings get equal pointers. */
static inline const char *intern_text(struct interner *interner, const char *text)
{
    return interner_text(interner, intern(interner, text));
}
