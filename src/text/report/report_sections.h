/* The sections of the report as text: a heading with a total, and the code that has most of it. */
#pragma once

#include "text/layout.h"
#include "text/report/report.h"

struct printer {
    struct layout layout;
    const struct report *report;
    enum report_length length;
    size_t place_start;
    bool is_measuring; /* the first pass over the rows prints nothing, and finds these two */
    size_t name_width, place_width;
};

/* Measures the rows of all sections, so that their columns line up. */
void printer_init(struct printer *printer, const struct report *report, enum report_length length, FILE *out);
void print_sections(struct printer *printer);

void print_heading(struct printer *printer, const char *title, const char *amount, const char *detail);
void print_title_line(struct layout *layout, const char *title);

/* Prints a message after its label, with the advice below it. The advice may be NULL. */
void print_item(struct layout *layout, enum style style, const char *label, const char *message, const char *advice);
