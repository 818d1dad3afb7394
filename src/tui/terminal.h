/* The terminal: taking it over and giving it back, keys and mouse, and cells. There is one for the process. */
#pragma once

#include "base/error.h"
#include "tui/paint.h"

struct rect {
    int x, y, width, height;
};

/* A key is a character, or one of these. */
enum key {
    PRESS_NONE = 0,
    PRESS_TAB = '\t',
    PRESS_ENTER = '\r',
    PRESS_ESCAPE = 0x1b,
    PRESS_BACKSPACE = 0x7f,
    PRESS_UP = 0x110000, /* past Unicode */
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB,
    PRESS_CLICK,
    PRESS_RESIZE,
    PRESS_F0,
};
#define PRESS_CONTROL(letter) ((letter) - 'A' + 1)

struct press {
    int key;
    int x, y; /* of a click */
};

struct error *terminal_start(int fd);
void terminal_stop(void);

/* Gives the signal that has asked the UI to end, or 0. A terminal that has gone counts as SIGHUP. */
int terminal_ending_signal(void);

struct press terminal_read(int timeout_ms);

/* Begins a picture, and gives its size. */
struct rect terminal_clear(void);
/* `text` must be escaped and must fit. Without UTF-8 each character is shown as the nearest in ASCII. */
void terminal_put(int x, int y, enum paint paint, const char *text);
void terminal_repaint(struct rect line, enum paint paint);
void terminal_show(void);

/* Makes the next picture be sent whole, in case something else wrote to the terminal. */
void terminal_distrust(void);
