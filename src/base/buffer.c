#include "base/buffer.h"

#include "base/vec.h"

enum {
    USUAL_PRINTF_SIZE = 128
};

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

char *buffer_extend(struct buffer *buffer, size_t size)
{
    buffer->data = vec_reserve(buffer->data, &buffer->capacity, buffer->length + size + 1, 1);
    char *added = buffer->data + buffer->length;
    buffer->length += size;
    buffer->data[buffer->length] = '\0';
    return added;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length < buffer->length) {
        buffer->length = length;
        buffer->data[length] = '\0';
    }
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *added = buffer_extend(buffer, size);
    if (size)
        memcpy(added, bytes, size);
}

void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_putc(struct buffer *buffer, char character)
{
    *buffer_extend(buffer, 1) = character;
}

void buffer_repeat(struct buffer *buffer, const char *text, size_t times)
{
    while (times--)
        buffer_puts(buffer, text);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments)
{
    size_t start = buffer->length;
    va_list again;
    va_copy(again, arguments);
    int printed = vsnprintf(buffer_extend(buffer, USUAL_PRINTF_SIZE), USUAL_PRINTF_SIZE + 1, format, arguments);
    size_t size = printed < 0 ? 0 : (size_t)printed;
    if (size > USUAL_PRINTF_SIZE) {
        buffer_truncate(buffer, start);
        vsnprintf(buffer_extend(buffer, size), size + 1, format, again);
    }
    va_end(again);
    buffer_truncate(buffer, start + size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    buffer_append(buffer, bytes, size);
}

void buffer_put_zigzag(struct buffer *buffer, int64_t value)
{
    buffer_put_varint(buffer, (uint64_t)value << 1 ^ (uint64_t)(value >> 63));
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xstrdup("");
    *buffer = (struct buffer){0};
    return text;
}
