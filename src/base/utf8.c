#include "base/utf8.h"

#include <locale.h>
#include <pthread.h>
#include <wchar.h>

uint32_t utf8_next(const char **text)
{
    static const uint32_t smallest[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return UTF8_REPLACEMENT;

    int more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t character = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return UTF8_REPLACEMENT;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (character < smallest[more] || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
        return UTF8_REPLACEMENT;
    *text += more;
    return character;
}

void utf8_append(struct buffer *out, uint32_t character)
{
    char bytes[UTF8_MAX_SIZE];
    buffer_append(out, bytes, (size_t)(utf8_put(bytes, character) - bytes));
}

void utf8_repair(struct buffer *out, const char *text)
{
    while (*text)
        utf8_append(out, utf8_next(&text));
}

static locale_t utf8_locale;

static void load_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static size_t width_of(uint32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x300)
        return 1;
    pthread_once(&once, load_utf8_locale);
    locale_t previous = uselocale(utf8_locale);
    int width = wcwidth((wchar_t)character);
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

size_t utf8_width(const char *text)
{
    size_t width = 0;
    while (*text)
        width += width_of(utf8_next(&text));
    return width;
}

/* The end of the longest prefix that fits in `width` columns. */
static const char *prefix_end(const char *text, size_t width)
{
    for (const char *next = text; *text; text = next) {
        size_t columns = width_of(utf8_next(&next));
        if (columns > width)
            break;
        width -= columns;
    }
    return text;
}

/* The start of the longest suffix that fits in `width` columns. */
static const char *suffix_start(const char *text, size_t width)
{
    for (size_t left = utf8_width(text); left > width;)
        left -= width_of(utf8_next(&text));
    return text;
}

void utf8_shorten(struct buffer *out, const char *text, size_t width, enum shorten where)
{
    if (utf8_width(text) <= width) {
        buffer_puts(out, text);
        return;
    }
    if (width == 0)
        return;
    size_t kept = width - 1, head = where == SHORTEN_END ? kept : 0;
    if (where == SHORTEN_MIDDLE)
        head = kept / 2;
    buffer_append(out, text, (size_t)(prefix_end(text, head) - text));
    buffer_puts(out, UTF8_ELLIPSIS);
    buffer_puts(out, suffix_start(text, kept - head));
}
