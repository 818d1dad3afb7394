/* Writing the fields of a Protocol Buffers message. */
#pragma once

#include "base/buffer.h"

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

/* Any integer or bool. Zero is the default, and is left out. */
static inline void proto_number(struct buffer *message, unsigned field, uint64_t value)
{
    if (value) {
        buffer_put_varint(message, field << 3 | WIRE_VARINT);
        buffer_put_varint(message, value);
    }
}

static inline void proto_bytes(struct buffer *message, unsigned field, const char *bytes, size_t size)
{
    buffer_put_varint(message, field << 3 | WIRE_BYTES);
    buffer_put_varint(message, size);
    buffer_append(message, bytes, size);
}

/* Moves an inner message, or a run of packed numbers, into a field. `inner` is left empty for the next one. */
static inline void proto_embed(struct buffer *message, unsigned field, struct buffer *inner)
{
    proto_bytes(message, field, buffer_text(inner), inner->length);
    buffer_clear(inner);
}
