#include "tui/draw.h"

#include <math.h>

#include "analysis/names/abbreviate.h"
#include "base/escape.h"
#include "base/utf8.h"

enum {
    NOTICE_WIDTH = 72
};

struct rect take_top(struct rect *area, int lines)
{
    struct rect taken = {area->x, area->y, area->width, MIN(lines, area->height)};
    area->y += taken.height;
    area->height -= taken.height;
    return taken;
}

struct rect take_bottom(struct rect *area, int lines)
{
    int height = MIN(lines, area->height);
    area->height -= height;
    return (struct rect){area->x, area->y + area->height, area->width, height};
}

struct pen pen_at(struct rect area, int line)
{
    return (struct pen){area.x, area.y + line, area.x + (line >= 0 && line < area.height ? area.width : 0)};
}

static char *fit_text(const char *text, int width, enum fit fit)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    escape_terminal(&escaped, text);
    CLEANUP(free) char *brief = fit == FIT_NAME ? abbreviate_name(buffer_text(&escaped), (size_t)width) : NULL;
    struct buffer out = {0};
    utf8_shorten(&out, brief ? brief : buffer_text(&escaped), (size_t)width,
                 fit == FIT_PATH ? SHORTEN_START : SHORTEN_END);
    return buffer_take(&out);
}

static void put_fitted(struct pen *pen, int width, enum fit fit, enum paint paint, const char *text)
{
    width = MIN(width, pen_room(pen));
    if (width <= 0)
        return;
    CLEANUP(free) char *fitted = fit_text(text, width, fit);
    int used = (int)utf8_width(fitted);
    pen->x += fit == FIT_RIGHT ? width - used : 0;
    terminal_put(pen->x, pen->y, paint, fitted);
    pen->x += used;
}

void pen_print(struct pen *pen, enum paint paint, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    put_fitted(pen, pen_room(pen), FIT_LEFT, paint, text);
}

void pen_name(struct pen *pen, int width, enum paint paint, const char *name)
{
    put_fitted(pen, width, FIT_NAME, paint, name);
}

void pen_repeat(struct pen *pen, enum paint paint, const char *glyph, int count)
{
    count = MIN(count, pen_room(pen));
    if (count <= 0)
        return;
    CLEANUP(buffer_deinit) struct buffer run = {0};
    buffer_repeat(&run, glyph, (size_t)count);
    terminal_put(pen->x, pen->y, paint, buffer_text(&run));
    pen->x += count;
}

void pen_cell(struct pen *pen, int width, enum fit fit, enum paint paint, const char *text)
{
    struct pen inside = *pen;
    pen_repeat(pen, paint, " ", width);
    put_fitted(&inside, width, fit, paint, text);
}

void pen_bar(struct pen *pen, int width, enum paint paint, double percent)
{
    int length = (int)lround(fmin(fabs(percent), 100) / 100 * width);
    int end = pen->x + width;
    pen_repeat(pen, paint, length ? "▇" : "▏", length ? length : percent != 0);
    pen_repeat(pen, PAINT_PLAIN, " ", end - pen->x);
}

/* Gives the length of the words that fit, or of as much as fits of a word that is too long. */
static size_t wrap_length(const char *text, size_t width)
{
    const char *end = text;
    const char *space = NULL;
    for (size_t used = 0; *end && used < width; used++) {
        utf8_next(&end);
        space = *end == ' ' ? end : space;
    }
    return (size_t)((*end && space ? space : end) - text);
}

void prose_add(struct prose *prose, const char *term, int indent, enum paint paint, const char *text)
{
    CLEANUP(buffer_deinit) struct buffer escaped = {0};
    escape_terminal(&escaped, text);
    const char *rest = buffer_text(&escaped);
    do {
        size_t length = wrap_length(rest, (size_t)MAX(prose->width - indent - 1, 1));
        VEC_PUSH(&prose->lines, {paint, indent, term ? xstrdup(term) : NULL, xstrndup(rest, length)});
        term = NULL;
        rest += length + strspn(rest + length, " ");
    } while (*rest);
}

void prose_draw(const struct prose *prose, struct rect area, size_t first_line)
{
    for (int y = 0; y < area.height && first_line + (size_t)y < prose->lines.count; y++) {
        const struct prose_line *line = &prose->lines.items[first_line + (size_t)y];
        struct pen pen = pen_at(area, y);
        pen_cell(&pen, line->indent, FIT_LEFT, PAINT_KEY, line->term ? line->term : "");
        pen_print(&pen, line->paint, "%s", line->text);
    }
}

void prose_deinit(struct prose *prose)
{
    VEC_FOREACH (line, &prose->lines) {
        free(line->term);
        free(line->text);
    }
    vec_deinit(&prose->lines);
}

void draw_notice(struct rect area, const char *message, const char *remedy)
{
    int margin = MAX((area.width - NOTICE_WIDTH) / 2, 1);
    CLEANUP(prose_deinit) struct prose prose = {.width = area.width - margin};
    prose_add(&prose, NULL, margin, PAINT_BOLD, message);
    if (remedy)
        prose_add(&prose, NULL, margin, PAINT_PLAIN, remedy);
    take_top(&area, MAX(area.height - (int)prose.lines.count, 0) / 3);
    prose_draw(&prose, area, 0);
}
