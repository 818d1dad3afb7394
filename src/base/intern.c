#include "base/intern.h"

#include "base/hash.h"

enum {
    BLOCK_SIZE = 32 * 1024
};

void interner_deinit(struct interner *interner)
{
    VEC_FOREACH (block, &interner->blocks)
        free(*block);
    vec_deinit(&interner->blocks);
    vec_deinit(&interner->strings);
    map_deinit(&interner->ids);
    *interner = (struct interner){0};
}

static const char *keep(struct interner *interner, const void *bytes, size_t length)
{
    if (length >= interner->spare_size) {
        interner->spare_size = MAX(length + 1, BLOCK_SIZE);
        interner->spare = xmalloc(interner->spare_size);
        VEC_PUSH(&interner->blocks, interner->spare);
    }
    char *copy = interner->spare;
    if (length)
        memcpy(copy, bytes, length);
    copy[length] = '\0';
    interner->spare += length + 1;
    interner->spare_size -= length + 1;
    return copy;
}

/* The string's id, or NULL and the key under which to add it. */
static const uint64_t *look_up(const struct interner *interner, const void *bytes, size_t length, uint64_t *key)
{
    for (*key = hash_bytes(bytes, length);; ++*key) {
        const uint64_t *id = map_find(&interner->ids, *key);
        if (!id)
            return NULL;
        const struct interned *known = &interner->strings.items[*id];
        if (known->length == length && (!length || memcmp(known->text, bytes, length) == 0))
            return id;
    }
}

uint32_t intern_bytes(struct interner *interner, const void *bytes, size_t length)
{
    uint64_t key;
    const uint64_t *known = look_up(interner, bytes, length, &key);
    if (known)
        return (uint32_t)*known;
    uint32_t id = interner_count(interner);
    VEC_PUSH(&interner->strings, (struct interned){keep(interner, bytes, length), length});
    map_put(&interner->ids, key, id);
    return id;
}

uint32_t intern(struct interner *interner, const char *text)
{
    return intern_bytes(interner, text, strlen(text));
}

bool interner_find(const struct interner *interner, const char *text, uint32_t *out)
{
    uint64_t key;
    const uint64_t *known = look_up(interner, text, strlen(text), &key);
    if (known)
        *out = (uint32_t)*known;
    return known != NULL;
}
