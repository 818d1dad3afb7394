#include "runtime/os/text.h"

#include <string.h>

struct text text_in(char *buffer, size_t size)
{
    if (size)
        buffer[0] = '\0';
    return (struct text){buffer, size, 0};
}

void text_add_part(struct text *text, const char *string, size_t length)
{
    if (text_is_whole(text)) {
        size_t room = text->size - 1 - text->length, copied = length < room ? length : room;
        memcpy(text->buffer + text->length, string, copied);
        text->buffer[text->length + copied] = '\0';
    }
    text->length += length;
}

void text_add(struct text *text, const char *string)
{
    text_add_part(text, string, strlen(string));
}

static void add_digits(struct text *text, uint64_t number, unsigned base)
{
    char digits[sizeof "18446744073709551615"], *end = digits + sizeof digits, *first = end;
    do
        *--first = "0123456789abcdef"[number % base];
    while (number /= base);
    text_add_part(text, first, (size_t)(end - first));
}

void text_add_number(struct text *text, uint64_t number)
{
    add_digits(text, number, 10);
}

void text_add_hex(struct text *text, uint64_t number)
{
    add_digits(text, number, 16);
}
