/* UTF-8 text that may be malformed, as names from a profiled program may be: decoding, measuring and shortening it. */
#pragma once

#include "base/buffer.h"

#define UTF8_REPLACEMENT 0xfffd
#define UTF8_ELLIPSIS "…"

/* Decodes one character and steps over it. A malformed byte gives UTF8_REPLACEMENT. `*text` must not be at its end. */
uint32_t utf8_next(const char **text);
void utf8_append(struct buffer *out, uint32_t character);

/* Appends `text` with each malformed byte replaced. */
void utf8_repair(struct buffer *out, const char *text);

/* Terminal columns, whatever the user's locale. Give it text that went through escape_terminal(). */
size_t utf8_width(const char *text);

enum shorten {
    SHORTEN_END,    /* keeps the start: commands */
    SHORTEN_START,  /* keeps the end: paths */
    SHORTEN_MIDDLE, /* keeps both: function names */
};

/* Appends `text`, cut with an ellipsis if it is wider than `width` columns. */
void utf8_shorten(struct buffer *out, const char *text, size_t width, enum shorten where);

enum {
    UTF8_MAX_SIZE = 4
};

/* Writes a character's bytes, and returns their end. */
static inline char *utf8_put(char *bytes, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    for (int i = more; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3f));
    bytes[0] = (char)(leads[more] | character);
    return bytes + more + 1;
}
