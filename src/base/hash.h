/* Hash functions for in-memory tables. Their values are not stable between versions: never store one. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Folds a 128-bit product, so that every input bit reaches the low bits. */
static inline uint64_t hash_u64(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)(value ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_combine(uint64_t hash, uint64_t value)
{
    return hash_u64(hash_u64(hash) + value);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t hash = hash_u64(size), word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = hash_u64(hash ^ word);
    }
    word = 0;
    if (size)
        memcpy(&word, bytes, size);
    return hash_u64(hash ^ word);
}
