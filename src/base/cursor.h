/*
 * Bounds-checked reading of untrusted bytes, in the machine's byte order. A read past the end gives zero and sets
 * `failed` for good, so a parser may read a whole record and check once.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.at = data, .left = size};
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->left = 0;
}

/* Steps over `size` bytes and gives their address, or NULL. */
static inline const void *cursor_bytes(struct cursor *cursor, size_t size)
{
    if (size > cursor->left) {
        cursor_fail(cursor);
        return NULL;
    }
    const uint8_t *bytes = cursor->at;
    if (size)
        cursor->at += size;
    cursor->left -= size;
    return bytes;
}

static inline void cursor_read(struct cursor *cursor, size_t size, void *out)
{
    const void *bytes = cursor_bytes(cursor, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
}

#define DEFINE_CURSOR_READER(bits)                                     \
    static inline uint##bits##_t cursor_u##bits(struct cursor *cursor) \
    {                                                                  \
        uint##bits##_t value;                                          \
        cursor_read(cursor, sizeof value, &value);                     \
        return value;                                                  \
    }

/* cursor_u8(), cursor_u16(), cursor_u32() and cursor_u64(). */
DEFINE_CURSOR_READER(8)
DEFINE_CURSOR_READER(16)
DEFINE_CURSOR_READER(32)
DEFINE_CURSOR_READER(64)

/* Unsigned LEB128. One that does not fit 64 bits fails. */
static inline uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; cursor->left; shift += 7) {
        uint8_t byte = *cursor->at++;
        cursor->left--;
        if (shift == 63 && byte > 1)
            break;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline int64_t cursor_zigzag(struct cursor *cursor)
{
    uint64_t value = cursor_varint(cursor);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

/* A NUL-terminated string, or "" if it has no end. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const char *text = cursor_bytes(cursor, length + 1);
    return text ? text : "";
}
