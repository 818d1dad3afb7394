/* A growable run of text or bytes. Zeroed, it is empty. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

struct buffer {
    char *data; /* NULL, or followed by a NUL that `length` does not count */
    size_t length, capacity;
};

void buffer_deinit(struct buffer *buffer);
DEFINE_DEINIT(buffer_deinit, struct buffer)

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_puts(struct buffer *buffer, const char *text);
void buffer_putc(struct buffer *buffer, char character);
void buffer_repeat(struct buffer *buffer, const char *text, size_t times);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) VPRINTF_LIKE(2);

/* LEB128, and zigzag LEB128: what cursor_varint() and cursor_zigzag() read. */
void buffer_put_varint(struct buffer *buffer, uint64_t value);
void buffer_put_zigzag(struct buffer *buffer, int64_t value);

/* Adds `size` bytes for the caller to fill, and gives their address. */
char *buffer_extend(struct buffer *buffer, size_t size);

/* Keeps at most the first `length` bytes. */
void buffer_truncate(struct buffer *buffer, size_t length);

/* The content as a string for the caller to free. The buffer is left empty. */
NEVER_NULL char *buffer_take(struct buffer *buffer);

static inline void buffer_clear(struct buffer *buffer)
{
    buffer_truncate(buffer, 0);
}

/* The content as a string, never NULL, valid until the buffer changes. */
static inline const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}
