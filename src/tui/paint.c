#include "tui/paint.h"

#include <math.h>

#include "tui/curses.h"

enum {
    DEFAULT = -1,
    RICH_BLACK = 16,
    RICH_WHITE = 231,
};

struct colouring {
    short ink, paper;
    attr_t attributes;
};

/* Text keeps the terminal's own background and basic colours, so that it suits light and dark themes alike. */
static const struct {
    attr_t plain;
    struct colouring basic;
    short rich_paper; /* 0 to keep the basic colouring */
    short rich_ink;   /* on that paper; 0 for black */
} palette[PAINT_COUNT] = {
    [PAINT_PLAIN] = {A_NORMAL, {DEFAULT, DEFAULT}},
    [PAINT_BOLD] = {A_BOLD, {DEFAULT, DEFAULT, A_BOLD}},
    [PAINT_DIM] = {A_DIM, {DEFAULT, DEFAULT, A_DIM}},
    [PAINT_ACCENT] = {A_NORMAL, {COLOR_CYAN, DEFAULT}},
    [PAINT_GOOD] = {A_NORMAL, {COLOR_GREEN, DEFAULT}},
    [PAINT_WARNING] = {A_BOLD, {COLOR_YELLOW, DEFAULT}},
    [PAINT_BAD] = {A_BOLD, {COLOR_RED, DEFAULT, A_BOLD}},
    [PAINT_PLOT] = {A_NORMAL, {COLOR_CYAN, DEFAULT}},
    [PAINT_PLOT_BEHIND] = {A_DIM, {COLOR_BLUE, DEFAULT}},
    [PAINT_HEADING] = {A_UNDERLINE, {COLOR_BLACK, COLOR_GREEN}, 108},
    [PAINT_HEADING_SORTED] = {A_UNDERLINE | A_BOLD, {COLOR_BLACK, COLOR_CYAN}, 151},
    [PAINT_SELECTED] = {A_REVERSE, {COLOR_BLACK, COLOR_CYAN}, 24, RICH_WHITE},
    [PAINT_TAB] = {A_REVERSE | A_BOLD, {COLOR_BLACK, COLOR_GREEN}, 108},
    [PAINT_KEY] = {A_BOLD, {COLOR_CYAN, DEFAULT, A_BOLD}},
    [PAINT_MATCH] = {A_BOLD | A_UNDERLINE, {COLOR_WHITE, COLOR_MAGENTA, A_BOLD}, 213},
    [PAINT_FLAME_CURSOR] = {A_REVERSE, {COLOR_BLACK, COLOR_WHITE, A_BOLD}, RICH_WHITE},
    [PAINT_FLAME_MARKER] = {A_DIM, {COLOR_BLACK, COLOR_GREEN}, 248},
    [PAINT_FLAME_OWN] = {A_BOLD, {COLOR_BLACK, COLOR_YELLOW}, 215},
    {A_BOLD, {COLOR_BLACK, COLOR_YELLOW}, 221},
    {A_BOLD, {COLOR_BLACK, COLOR_YELLOW}, 209},
    {A_BOLD, {COLOR_BLACK, COLOR_YELLOW}, 222},
    [PAINT_FLAME_LIBRARY] = {A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, 110},
    {A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, 74},
    {A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, 109},
    {A_NORMAL, {COLOR_BLACK, COLOR_CYAN}, 117},
    [PAINT_STATE_LOCK] = {A_REVERSE, {COLOR_BLACK, COLOR_RED}, 203},
    [PAINT_STATE_FILE] = {A_BOLD, {COLOR_BLACK, COLOR_CYAN}, 75},
    [PAINT_STATE_STARVED] = {A_BOLD, {COLOR_BLACK, COLOR_YELLOW}, 221},
};

static struct look looks[PAINT_COUNT];

void paints_init(void)
{
    const char *refusal = getenv("NO_COLOR");
    bool has_colours = !(refusal && *refusal) && curses.has_colors() && curses.start_color() == OK &&
                       curses.use_default_colors() == OK;
    int colours = has_colours ? curses.tigetnum("colors") : 0;
    for (enum paint paint = 0; paint < PAINT_COUNT; paint++) {
        struct colouring colouring = palette[paint].basic;
        if (colours == 256 && palette[paint].rich_paper)
            colouring = (struct colouring){palette[paint].rich_ink ?: RICH_BLACK, palette[paint].rich_paper,
                                           colouring.attributes};
        short pair = (short)(paint + 1);
        bool is_coloured = colours >= 8 && curses.init_pair(pair, colouring.ink, colouring.paper) == OK;
        looks[paint] = is_coloured ? (struct look){colouring.attributes, pair} : (struct look){palette[paint].plain, 0};
    }
}

struct look paint_look(enum paint paint)
{
    return looks[paint];
}

enum paint paint_of_share(double percent)
{
    double size = fabs(percent);
    return size >= 20 ? PAINT_BAD : size >= 5 ? PAINT_WARNING : size >= 0.5 ? PAINT_GOOD : PAINT_DIM;
}
