#include "cli/page.h"

#include <math.h>

#include "base/escape.h"

void page_init(struct page *page, FILE *out)
{
    enum {
        MIN_WIDTH = 60,
        MAX_WIDTH = 120,
        PIPE_WIDTH = 80
    };
    size_t width = style_width(out);
    *page = (struct page){.out = out, .width = width ? MAX(MIN_WIDTH, MIN(width, MAX_WIDTH)) : PIPE_WIDTH};
}

static void put(struct page *page, enum style style, const char *escaped)
{
    if (!*escaped)
        return;
    fprintf(page->out, "%*s%s%s%s", (int)page->pending, "", style ? style_code(page->out, style) : "", escaped,
            style ? style_code(page->out, STYLE_PLAIN) : "");
    page->pending = 0;
    page->column += utf8_width(escaped);
}

void page_print_cut(struct page *page, enum style style, const char *text, size_t width, enum shorten where)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    CLEANUP(buffer_deinit) struct buffer cut = {0};
    escape_terminal(&escaped, text);
    utf8_shorten(&cut, buffer_text(&escaped), width, where);
    put(page, style, buffer_text(&cut));
}

void page_print(struct page *page, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    page_print_cut(page, style, text, SIZE_MAX, SHORTEN_END);
}

void page_print_right(struct page *page, enum style style, const char *text, size_t column)
{
    page_move_to(page, column - MIN(page_measure(text), column));
    page_print(page, style, "%s", text);
}

void page_print_wrapped(struct page *page, enum style style, size_t indent, const char *text)
{
    while (*text) {
        size_t spaces = strspn(text, " ");
        CLEANUP(free) char *word = xstrndup(text + spaces, strcspn(text + spaces, " "));
        text += spaces + strlen(word);
        if (page->column > indent && page->column + spaces + page_measure(word) > page->width) {
            page_end_line(page);
            spaces = 0;
        }
        page_move_to(page, MAX(page->column + spaces, indent));
        page_print_cut(page, style, word, page->width - indent, SHORTEN_MIDDLE);
    }
}

void page_print_bar(struct page *page, enum style style, double percent, size_t width)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    size_t length = (size_t)lround(fmin(fabs(percent), 100) / 100 * 8 * (double)width);
    CLEANUP(buffer_deinit) struct buffer bar = {0};
    buffer_repeat(&bar, "█", length / 8);
    buffer_puts(&bar, eighths[length ? length % 8 : 1]);
    put(page, style, buffer_text(&bar));
}

void page_move_to(struct page *page, size_t column)
{
    if (column > page->column) {
        page->pending += column - page->column;
        page->column = column;
    }
}

void page_end_line(struct page *page)
{
    fputc('\n', page->out);
    page->column = page->pending = 0;
}

size_t page_measure(const char *text)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    escape_terminal(&escaped, text);
    return utf8_width(buffer_text(&escaped));
}
