#include "analysis/names/abbreviate.h"

#include "base/text.h"
#include "base/utf8.h"

/* The end of the argument list that opens at `open`, or NULL if it never closes. */
static const char *closing_bracket(const char *open)
{
    size_t depth = 0;
    for (const char *at = open; *at; at++) {
        depth += *at == '<';
        if (*at == '>' && at[-1] != '-' && --depth == 0)
            return at;
    }
    return NULL;
}

/* A '<' opens no argument list in operator< and operator<<, or in Rust's <Type as Trait>::method. */
static bool opens_arguments(const char *name, const char *at)
{
    size_t length = strlen("operator");
    return *at == '<' && at > name && !strchr("<:&", at[-1]) &&
           !((size_t)(at - name) >= length && text_starts_with(at - length, "operator"));
}

static void elide_arguments(struct buffer *out, const char *name)
{
    for (const char *at = name; *at; at++) {
        if (opens_arguments(name, at)) {
            const char *close = closing_bracket(at);
            if (!close) {
                buffer_puts(out, at);
                return;
            }
            buffer_puts(out, "<" UTF8_ELLIPSIS);
            at = close;
        }
        buffer_putc(out, *at);
    }
}

char *abbreviate_name(const char *name, size_t width)
{
    if (strlen(name) <= width)
        return xstrdup(name);
    CLEANUP(buffer_deinit) struct buffer elided = {0};
    elide_arguments(&elided, name);
    const char *rest = buffer_text(&elided);
    size_t left = utf8_width(rest);
    if (left <= width)
        return buffer_take(&elided);
    for (const char *scope; left >= width && (scope = strstr(rest, "::"));) {
        CLEANUP(free) char *dropped = xstrndup(rest, (size_t)(scope + 2 - rest));
        left -= MIN(utf8_width(dropped), left);
        rest = scope + 2;
    }
    return xformat("%s%s", rest == elided.data ? "" : UTF8_ELLIPSIS, rest);
}
