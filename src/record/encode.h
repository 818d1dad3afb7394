/* The text forms in which the recorder stores and passes on bytes and command lines. */
#pragma once

#include "base/buffer.h"
#include "base/escape.h"

static inline void buffer_put_hex(struct buffer *out, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++) {
        buffer_putc(out, "0123456789abcdef"[*byte >> 4]);
        buffer_putc(out, "0123456789abcdef"[*byte & 15]);
    }
}

/* Appends each word of a list that NULL ends, with its NUL. */
static inline void buffer_put_words(struct buffer *out, char *const *words)
{
    for (; *words; words++)
        buffer_append(out, *words, strlen(*words) + 1);
}

/* `words` each end with NUL, as in /proc/PID/cmdline. */
static inline void buffer_put_json_words(struct buffer *out, const struct buffer *words)
{
    buffer_putc(out, '[');
    for (size_t at = 0; at < words->length; at += strlen(words->data + at) + 1) {
        buffer_puts(out, at ? ",\"" : "\"");
        escape_json(out, words->data + at);
        buffer_putc(out, '"');
    }
    buffer_putc(out, ']');
}
