#include "base/escape.h"

#include <stdbool.h>

#include "base/utf8.h"

static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f);
}

/* Line and paragraph separators, and the bidirectional embeddings, overrides and isolates. */
static bool changes_layout(uint32_t character)
{
    return (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

static void append_visible(struct buffer *out, uint32_t character)
{
    if (character == '\n')
        buffer_puts(out, "\\n");
    else if (character == '\t')
        buffer_puts(out, "\\t");
    else if (is_control(character))
        buffer_printf(out, "\\x%02x", character);
    else if (changes_layout(character))
        buffer_printf(out, "\\u%04x", character);
    else
        utf8_append(out, character);
}

void escape_terminal(struct buffer *out, const char *text)
{
    while (*text)
        append_visible(out, utf8_next(&text));
}

static bool looks_like_formula(const char *text)
{
    text += strspn(text, " ");
    return *text && strchr("=+-@\t\r\n", *text);
}

void escape_csv(struct buffer *out, const char *text)
{
    /* Some spreadsheets split at semicolons and tabs too. */
    const char *quote = strpbrk(text, ",;\"\t\r\n") ? "\"" : "";
    buffer_puts(out, quote);
    if (looks_like_formula(text))
        buffer_putc(out, '\'');
    while (*text) {
        uint32_t character = utf8_next(&text);
        if (character == '"')
            buffer_puts(out, "\"\"");
        else if (character == '\n' || character == '\t')
            buffer_putc(out, (char)character);
        else
            append_visible(out, character);
    }
    buffer_puts(out, quote);
}

void escape_html(struct buffer *out, const char *text)
{
    static const char *const entities[] = {
        ['\t'] = "\t",    ['\n'] = "\n",  ['"'] = "&quot;", ['&'] = "&amp;",
        ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;",
    };
    while (*text) {
        uint32_t character = utf8_next(&text);
        if (character < COUNT_OF(entities) && entities[character])
            buffer_puts(out, entities[character]);
        else if (character == 0xfffe || character == 0xffff) /* XML has no way to write these */
            utf8_append(out, UTF8_REPLACEMENT);
        else
            append_visible(out, character);
    }
}

void escape_json(struct buffer *out, const char *text)
{
    while (*text) {
        uint32_t character = utf8_next(&text);
        if (character == '"' || character == '\\')
            buffer_printf(out, "\\%c", (char)character);
        else if (character == '\n')
            buffer_puts(out, "\\n");
        else if (is_control(character) || changes_layout(character) || character == '<')
            buffer_printf(out, "\\u%04x", character);
        else
            utf8_append(out, character);
    }
}

void escape_shell(struct buffer *out, const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
    if (*text && !text[strspn(text, plain)]) {
        buffer_puts(out, text);
        return;
    }
    buffer_putc(out, '\'');
    for (; *text; text++) {
        if (*text == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_putc(out, *text);
    }
    buffer_putc(out, '\'');
}
