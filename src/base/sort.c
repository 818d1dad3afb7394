/* A radix sort from the lowest byte up, which skips the bytes that all keys share. */
#include "base/sort.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/alloc.h"

static uint64_t key_of(const char *item)
{
    uint64_t key;
    memcpy(&key, item, sizeof key);
    return key;
}

static void distribute(const char *from, char *to, size_t count, size_t size, unsigned shift)
{
    size_t places[UCHAR_MAX + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[(uint8_t)(key_of(from + i * size) >> shift)]++;
    for (size_t digit = 0, next = 0; digit <= UCHAR_MAX; digit++) {
        size_t with_digit = places[digit];
        places[digit] = next;
        next += with_digit;
    }
    for (size_t i = 0; i < count; i++)
        memcpy(to + places[(uint8_t)(key_of(from + i * size) >> shift)]++ * size, from + i * size, size);
}

void sort_by_key(void *items, size_t count, size_t item_size)
{
    char *from = items;
    uint64_t varying = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t before = key_of(from + (i - 1) * item_size), key = key_of(from + i * item_size);
        varying |= before ^ key;
        is_sorted &= before <= key;
    }
    if (is_sorted)
        return;
    CLEANUP(free) char *spare = xreallocarray(NULL, count, item_size);
    for (unsigned shift = 0; shift < sizeof varying * CHAR_BIT; shift += CHAR_BIT) {
        if (!(uint8_t)(varying >> shift))
            continue;
        char *to = from == spare ? items : spare;
        distribute(from, to, count, item_size, shift);
        from = to;
    }
    if (from == spare)
        memcpy(items, spare, count * item_size);
}
