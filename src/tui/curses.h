/* The part of ncursesw that the UI uses, loaded when it starts. Only terminal.c and paint.c call it. */
#pragma once

#define NCURSES_NOMACROS 1
#define NCURSES_WIDECHAR 1
#include <ncurses.h>

#include "base/dynamic.h"

/* This is declared here because <term.h> would also define hundreds of lower-case macros. */
struct term;
int setupterm(const char *name, int fd, int *problem);
struct term *set_curterm(struct term *description);
int del_curterm(struct term *description);

/* clang-format off */
#define CURSES_FUNCTIONS(X)                                                                                        \
    X(setupterm) X(tigetstr) X(tigetnum) X(newterm) X(endwin) X(stdscr) X(cbreak) X(noecho) X(nonl) X(keypad)       \
    X(curs_set) X(set_escdelay) X(mousemask) X(mouseinterval) X(getmouse) X(wtimeout) X(wget_wch) X(typeahead)      \
    X(getmaxx) X(getmaxy) X(werase) X(clearok) X(wrefresh) X(wattr_set) X(mvwaddnwstr) X(mvwchgat) X(has_colors)    \
    X(start_color) X(use_default_colors) X(init_pair) X(set_curterm) X(del_curterm)
/* clang-format on */

struct curses {
    CURSES_FUNCTIONS(DYNAMIC_POINTER)
};

extern struct curses curses;
