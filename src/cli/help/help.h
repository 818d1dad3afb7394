/* What Sonde says about itself, written from the table of commands. */
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#define HELP_TAGLINE "see where a native Linux program spends its CPU, its memory and its calls"

/* One way to present the help: for the terminal, as a man page, or in Markdown. */
struct help_writer {
    FILE *out;
    void (*heading)(FILE *out, const char *title);
    void (*paragraph)(FILE *out, const char *text);
    /* Lines to type, separated by newlines. */
    void (*code)(FILE *out, const char *lines);
    /* A term and its meaning. `width` is that of the longest term in its list. */
    void (*item)(FILE *out, const char *term, size_t width, const char *meaning);
};

struct help_writer help_for_terminal(FILE *out);

void help_write_overview(const struct help_writer *writer);
void help_write_command(const struct help_writer *writer, const struct command *command);
