/* Text for people: colour, width and messages. Everything printed here is escaped for the terminal. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_DIM,
    STYLE_ACCENT, /* commands to type, bars */
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* Colour is used on a terminal, unless NO_COLOR is set or TERM is dumb. CLICOLOR_FORCE turns it on elsewhere. */
bool style_enabled(FILE *stream);

/* Gives the columns to fit into, from COLUMNS or else the terminal. It is 0 for a file or a pipe, where nothing need be
 * cut. */
size_t style_width(FILE *stream);

/* Gives the escape sequence that starts a style, or "" without colour. STYLE_PLAIN ends one. */
const char *style_code(FILE *stream, enum style style);

/* Prints in a style. Newlines that end `format` are kept; every other control character is made visible. */
void style_print(FILE *stream, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* Prints `text` from column `indent`, where the cursor must be, wrapping to that column, and ends the line. */
void style_wrap(FILE *stream, enum style style, size_t indent, const char *text);

/* These print a line on stderr: "sonde: ..." and "sonde: warning: ...". */
void print_note(const char *format, ...) PRINTF_LIKE(1);
void print_warning(const char *format, ...) PRINTF_LIKE(1);

/* Prints an error's cause and remedy on stderr. */
void print_failure(const struct error *error);
