/* Writing text into parts of the screen. All text is escaped here, and none leaves the space that it is given. */
#pragma once

#include "base/vec.h"
#include "tui/terminal.h"

/* These cut some lines off `area`, but no more than it has, and return them. */
struct rect take_top(struct rect *area, int lines);
struct rect take_bottom(struct rect *area, int lines);

/* A pen writes along one line, from left to right. */
struct pen {
    int x, y, end;
};

/* Gives a pen at the start of a line of `area`. If the line lies outside the area, the pen has no room to write. */
struct pen pen_at(struct rect area, int line);

static inline int pen_room(const struct pen *pen)
{
    return pen->end - pen->x;
}

void pen_print(struct pen *pen, enum paint paint, const char *format, ...) PRINTF_LIKE(3);
void pen_repeat(struct pen *pen, enum paint paint, const char *glyph, int count);

enum fit {
    FIT_LEFT,
    FIT_RIGHT,
    FIT_NAME, /* left, shortened as a function's name */
    FIT_PATH, /* left, keeping the end */
};

/* Fills exactly `width` columns, or what room is left. */
void pen_cell(struct pen *pen, int width, enum fit fit, enum paint paint, const char *text);

/* Writes a function's name in at most `width` columns, without padding. */
void pen_name(struct pen *pen, int width, enum paint paint, const char *name);

/* Draws a bar whose length is `percent` of `width`. */
void pen_bar(struct pen *pen, int width, enum paint paint, double percent);

/* These hold lines of prose, wrapped to a width. To start, set the width and leave the rest zero. */
struct prose_line {
    enum paint paint;
    int indent;
    char *term; /* in the indent; may be NULL */
    char *text;
};

struct prose {
    int width;
    VEC(struct prose_line) lines;
};

void prose_add(struct prose *prose, const char *term, int indent, enum paint paint, const char *text);
void prose_draw(const struct prose *prose, struct rect area, size_t first_line);
void prose_deinit(struct prose *prose);
DEFINE_DEINIT(prose_deinit, struct prose)

/* Says why an area is empty. `remedy` may be NULL. */
void draw_notice(struct rect area, const char *message, const char *remedy);
