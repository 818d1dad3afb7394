/* The one reader of CFI bytes. A read past the end yields zero, empties the cursor and sets `failed`, so a parser may
 * read a whole record and check once. */
#pragma once

#include "unwind/unwind.h"

struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

/* How a pointer is stored in .eh_frame: a format in the low bits, and what it is relative to in the high ones. */
enum pointer_encoding {
    ENCODING_WORD = 0x00,
    ENCODING_ULEB = 0x01,
    ENCODING_U16 = 0x02,
    ENCODING_U32 = 0x03,
    ENCODING_U64 = 0x04,
    ENCODING_SLEB = 0x09,
    ENCODING_S16 = 0x0a,
    ENCODING_S32 = 0x0b,
    ENCODING_S64 = 0x0c,
    ENCODING_FORMAT_MASK = 0x0f,
    ENCODING_FROM_HERE = 0x10,
    ENCODING_FROM_HEADER = 0x30,
    ENCODING_OMITTED = 0xff,
};

/* Returns a cursor from `address` to the end of the module's readable bounds. */
static inline struct cursor cursor_at(const struct unwind_module *module, uintptr_t address)
{
    if (address < module->low || address >= module->high)
        return (struct cursor){.failed = true};
    return (struct cursor){.at = (const uint8_t *)(address + (uintptr_t)module->shift),
                           .end = (const uint8_t *)(module->high + (uintptr_t)module->shift)};
}

/* The cursor's position as an address of the walked process. */
static inline uintptr_t cursor_address(const struct cursor *cursor, const struct unwind_module *module)
{
    return (uintptr_t)cursor->at - (uintptr_t)module->shift;
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (uintptr_t)cursor->end - (uintptr_t)cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Splits off the next `size` bytes. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return *cursor;
    }
    struct cursor part = {.at = cursor->at, .end = cursor->at + size};
    cursor->at = part.end;
    return part;
}

/* Reads a little-endian integer of up to eight bytes. */
static inline __attribute__((always_inline)) uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (__builtin_expect(size > cursor_left(cursor), 0)) {
        cursor_fail(cursor);
        return 0;
    }
    __builtin_memcpy(&value, cursor->at, size);
    cursor->at += size;
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_unsigned(cursor, 1);
}

/* Signed values come back sign-extended in an unsigned word, where the arithmetic on them may wrap. */
static inline __attribute__((always_inline)) uint64_t cursor_signed(struct cursor *cursor, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (cursor_unsigned(cursor, size) ^ sign) - sign;
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned bits = 0; bits < 64; bits += 7) {
        uint8_t byte = cursor_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << bits;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && bits + 7 < 64)
            value |= UINT64_MAX << (bits + 7);
        return value;
    }
    cursor_fail(cursor);
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static inline uint64_t cursor_sleb(struct cursor *cursor)
{
    return cursor_leb(cursor, true);
}

/* Reads a block that begins with its length. */
static inline struct cursor cursor_block(struct cursor *cursor)
{
    uint64_t size = cursor_uleb(cursor);
    return cursor_take(cursor, size);
}

/* Reads a number in the format of `encoding`, and ignores what it is relative to. */
static inline uint64_t cursor_number(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT_MASK) {
    case ENCODING_S32:
        return cursor_signed(cursor, 4);
    case ENCODING_U32:
        return cursor_unsigned(cursor, 4);
    case ENCODING_S16:
        return cursor_signed(cursor, 2);
    case ENCODING_U16:
        return cursor_unsigned(cursor, 2);
    case ENCODING_WORD:
    case ENCODING_U64:
    case ENCODING_S64:
        return cursor_unsigned(cursor, 8);
    case ENCODING_ULEB:
        return cursor_uleb(cursor);
    case ENCODING_SLEB:
        return cursor_sleb(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

static inline uintptr_t cursor_pointer(struct cursor *cursor, uint8_t encoding, const struct unwind_module *module)
{
    uintptr_t here = cursor_address(cursor, module);
    uintptr_t value = cursor_number(cursor, encoding);
    switch (encoding & ~ENCODING_FORMAT_MASK) {
    case 0:
        return value;
    case ENCODING_FROM_HERE:
        return here + value;
    case ENCODING_FROM_HEADER:
        return module->eh_frame_hdr + value;
    default:
        cursor_fail(cursor);
        return 0;
    }
}
