/* How things look, by what they mean: with 256 colours, with 8, and with none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    PAINT_SHADES = 4
};

enum paint {
    PAINT_PLAIN,
    PAINT_BOLD,
    PAINT_DIM,
    PAINT_ACCENT,
    PAINT_GOOD,
    PAINT_WARNING,
    PAINT_BAD,
    PAINT_PLOT,
    PAINT_PLOT_BEHIND,
    PAINT_HEADING,
    PAINT_HEADING_SORTED,
    PAINT_SELECTED,
    PAINT_TAB,
    PAINT_KEY,
    PAINT_MATCH,
    PAINT_FLAME_CURSOR,
    PAINT_FLAME_MARKER,
    PAINT_FLAME_OWN, /* each of these two is the first of PAINT_SHADES */
    PAINT_FLAME_LIBRARY = PAINT_FLAME_OWN + PAINT_SHADES,
    PAINT_STATE_LOCK = PAINT_FLAME_LIBRARY + PAINT_SHADES,
    PAINT_STATE_FILE,
    PAINT_STATE_STARVED,
    PAINT_COUNT,
};

struct look {
    uint32_t attributes;
    short pair;
};

/* Sets up the colours, unless NO_COLOR is set. Call it once the terminal has started. */
void paints_init(void);
struct look paint_look(enum paint paint);

/* Gives the paint for a percentage, which stands out more as the percentage grows. */
enum paint paint_of_share(double percent);
