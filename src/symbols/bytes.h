/* Spans of untrusted bytes, and the reads that ELF and DWARF need beyond those of base/cursor.h. */
#pragma once

#include "base/cursor.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* The given part of `whole`; empty, with NULL data, if it does not lie inside. */
static inline struct bytes bytes_slice(struct bytes whole, uint64_t offset, uint64_t size)
{
    if (!whole.data || offset > whole.size || size > whole.size - offset)
        return (struct bytes){0};
    return (struct bytes){whole.data + offset, size};
}

static inline struct bytes bytes_from(struct bytes whole, uint64_t offset)
{
    return bytes_slice(whole, offset, whole.size - offset);
}

/* False, with `out` untouched, unless the part lies inside. */
static inline bool bytes_copy(struct bytes whole, uint64_t offset, void *out, size_t size)
{
    struct bytes part = bytes_slice(whole, offset, size);
    if (part.data)
        memcpy(out, part.data, size);
    return part.data != NULL;
}

/* The string at `offset`; NULL unless it ends inside `table`. */
static inline const char *bytes_string(struct bytes table, uint64_t offset)
{
    if (offset >= table.size)
        return NULL;
    const char *text = (const char *)table.data + offset;
    return strnlen(text, table.size - offset) < table.size - offset ? text : NULL;
}

static inline struct cursor cursor_of(struct bytes bytes)
{
    return cursor_over(bytes.data, bytes.size);
}

static inline struct bytes cursor_take(struct cursor *cursor, uint64_t size)
{
    const uint8_t *data = cursor_bytes(cursor, size);
    return (struct bytes){data, data ? size : 0};
}

/* A little-endian integer of `size` bytes; 0 if that is more than eight. */
static inline uint64_t cursor_uint(struct cursor *cursor, uint64_t size)
{
    uint64_t value = 0;
    const void *data = cursor_bytes(cursor, size);
    if (data && size <= sizeof value)
        memcpy(&value, data, size);
    return value;
}

/* Signed LEB128, in two's complement. */
static inline uint64_t cursor_signed_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned bits = 7; bits < 64; bits += 7) {
        uint64_t byte = cursor_u8(cursor);
        value |= (byte & 0x7f) << (bits - 7);
        if (byte < 0x80)
            return byte & 0x40 ? value | UINT64_MAX << bits : value;
    }
    return value | (uint64_t)cursor_u8(cursor) << 63;
}
