/* Building a string in a fixed buffer, without printf: that may allocate, and depends on the locale. */
#pragma once

#include "runtime/runtime.h"

/* What does not fit is cut, and the buffer always ends with NUL. `length` counts the cut part too. */
struct text {
    char *buffer;
    size_t size, length;
};

struct text text_in(char *buffer, size_t size);

void text_add(struct text *text, const char *string);
void text_add_part(struct text *text, const char *string, size_t length);
void text_add_number(struct text *text, uint64_t number);
void text_add_hex(struct text *text, uint64_t number);

static inline bool text_is_whole(const struct text *text)
{
    return text->length < text->size;
}
