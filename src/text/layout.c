#include "text/layout.h"

#include <math.h>

#include "base/escape.h"

void layout_init(struct layout *layout, FILE *out)
{
    enum {
        MIN_WIDTH = 60,
        MAX_WIDTH = 120,
        PIPE_WIDTH = 80
    };
    size_t width = style_width(out);
    *layout = (struct layout){.out = out, .width = width ? MAX(MIN_WIDTH, MIN(width, MAX_WIDTH)) : PIPE_WIDTH};
}

static void put(struct layout *layout, enum style style, const char *escaped)
{
    if (!*escaped)
        return;
    fprintf(layout->out, "%*s%s%s%s", (int)layout->pending, "", style ? style_code(layout->out, style) : "", escaped,
            style ? style_code(layout->out, STYLE_PLAIN) : "");
    layout->pending = 0;
    layout->column += utf8_width(escaped);
}

void layout_print_cut(struct layout *layout, enum style style, const char *text, size_t width, enum shorten where)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    CLEANUP(buffer_deinit) struct buffer cut = {0};
    escape_terminal(&escaped, text);
    utf8_shorten(&cut, buffer_text(&escaped), width, where);
    put(layout, style, buffer_text(&cut));
}

void layout_print(struct layout *layout, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    layout_print_cut(layout, style, text, SIZE_MAX, SHORTEN_END);
}

void layout_print_right(struct layout *layout, enum style style, const char *text, size_t column)
{
    layout_move_to(layout, column - MIN(layout_measure(text), column));
    layout_print(layout, style, "%s", text);
}

void layout_print_wrapped(struct layout *layout, enum style style, size_t indent, const char *text)
{
    while (*text) {
        size_t spaces = strspn(text, " ");
        CLEANUP(free) char *word = xstrndup(text + spaces, strcspn(text + spaces, " "));
        text += spaces + strlen(word);
        if (layout->column > indent && layout->column + spaces + layout_measure(word) > layout->width) {
            layout_end_line(layout);
            spaces = 0;
        }
        layout_move_to(layout, MAX(layout->column + spaces, indent));
        layout_print_cut(layout, style, word, layout->width - indent, SHORTEN_MIDDLE);
    }
}

void layout_print_bar(struct layout *layout, enum style style, double percent, size_t width)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    size_t length = (size_t)lround(fmin(fabs(percent), 100) / 100 * 8 * (double)width);
    CLEANUP(buffer_deinit) struct buffer bar = {0};
    buffer_repeat(&bar, "█", length / 8);
    buffer_puts(&bar, eighths[length ? length % 8 : 1]);
    put(layout, style, buffer_text(&bar));
}

void layout_move_to(struct layout *layout, size_t column)
{
    if (column > layout->column) {
        layout->pending += column - layout->column;
        layout->column = column;
    }
}

void layout_end_line(struct layout *layout)
{
    fputc('\n', layout->out);
    layout->column = layout->pending = 0;
}

size_t layout_measure(const char *text)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    escape_terminal(&escaped, text);
    return utf8_width(buffer_text(&escaped));
}
