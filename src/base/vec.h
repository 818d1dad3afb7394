/*
 * A growable array of any type. Zeroed, it is empty; growing moves the items.
 *
 *     CLEANUP(vec_deinit) VEC(int) numbers = {0};
 *     VEC_PUSH(&numbers, 7);
 *     VEC_FOREACH (number, &numbers)
 *         total += *number;
 *
 * To pass one to a function, name its type: `typedef VEC(int) int_vec;`. The macros evaluate `vec` more than once.
 */
#pragma once

#include "base/alloc.h"

#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#define VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

/* Makes room for `total` items in all. */
#define VEC_RESERVE(vec, total) \
    ((vec)->items = vec_reserve((vec)->items, &(vec)->capacity, (total), VEC_ITEM_SIZE(vec)))

/* Appends a value, which may be a compound literal or one of the vector's own items. */
#define VEC_PUSH(vec, ...)                               \
    do {                                                 \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__; \
        VEC_RESERVE(vec, (vec)->count + 1);              \
        (vec)->items[(vec)->count++] = pushed_;          \
    } while (0)

/* Sets the count. New items are zeroed. */
#define VEC_RESIZE(vec, total) \
    ((vec)->items = vec_resize((vec)->items, &(vec)->count, &(vec)->capacity, (total), VEC_ITEM_SIZE(vec)))

/* Appends a zeroed item and gives its address. */
#define VEC_ADD(vec) (VEC_RESIZE(vec, (vec)->count + 1), &VEC_LAST(vec))

#define VEC_LAST(vec) ((vec)->items[(vec)->count - 1])
#define VEC_POP(vec) ((vec)->items[--(vec)->count])

#define VEC_SORT(vec, compare) \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, VEC_ITEM_SIZE(vec), compare) : (void)0)

/* Declares `item` as a pointer to each item in turn. The body must not grow the vector. */
#define VEC_FOREACH(item, vec) \
    for (__typeof__(*(vec)->items) *item = (vec)->items; (vec)->count && item < (vec)->items + (vec)->count; item++)

/* Frees the array of any VEC, not what its items point to, and leaves it empty. */
void vec_deinit(void *vec);
DEFINE_DEINIT(vec_deinit, void)

/* What the macros are made of. */
NEVER_NULL void *vec_grow(void *items, size_t *capacity, size_t total, size_t item_size);
NEVER_NULL void *vec_resize(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size);

static inline void *vec_reserve(void *items, size_t *capacity, size_t total, size_t item_size)
{
    return items && total <= *capacity ? items : vec_grow(items, capacity, total, item_size);
}
