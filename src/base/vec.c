#include "base/vec.h"

enum {
    FIRST_CAPACITY = 8
};

void *vec_grow(void *items, size_t *capacity, size_t total, size_t item_size)
{
    size_t doubled = *capacity ? *capacity * 2 : FIRST_CAPACITY;
    *capacity = MAX(doubled, total);
    return xreallocarray(items, *capacity, item_size);
}

void *vec_resize(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size)
{
    char *bytes = vec_reserve(items, capacity, total, item_size);
    if (total > *count)
        memset(bytes + *count * item_size, 0, (total - *count) * item_size);
    *count = total;
    return bytes;
}

void vec_deinit(void *vec)
{
    VEC(void) any;
    memcpy(&any, vec, sizeof any);
    free(any.items);
    memset(vec, 0, sizeof any);
}
