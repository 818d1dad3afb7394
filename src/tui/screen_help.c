/* The help: every key, from the tables that bind them. */
#include "tui/ui.h"

enum {
    INDENT = 18
};

static const struct {
    const char *title;
    const struct binding *bindings[5];
} sections[] = {
    {"Everywhere", {global_keys}},
    {"Profiles: CPU, Memory, Calls and Waits", {table_keys, search_keys, profile_keys, filter_keys, shape_keys}},
    {"Charts and lanes", {time_keys, spike_keys}},
    {"Lists", {move_keys}},
    {"The flame graph: your own code is warm, libraries are blue", {flame_keys}},
    {"Source", {source_keys}},
    {"Output", {output_keys}},
};

static const struct {
    const char *term, *meaning;
} columns[] = {
    {"   Self", "What the row did itself. Your own functions are bold; ~ marks an estimate"},
    {"   Total", "That, and all that it called"},
    {"   Last", "What the last interval added: to self, or to the total once that has been sorted by"},
    {"   Trend", "The same over the chart's range, drawn lower for lighter rows"},
};

static void draw(struct ui *ui, struct rect area)
{
    CLEANUP(prose_deinit) struct prose prose = {.width = area.width};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        prose_add(&prose, NULL, 1, PAINT_BOLD, sections[i].title);
        for (size_t k = 0; k < COUNT_OF(sections[i].bindings); k++) {
            for (const struct binding *binding = sections[i].bindings[k]; binding && binding->action; binding++) {
                CLEANUP(free) char *term = binding->name ? xformat("   %s", binding->name) : NULL;
                if (term)
                    prose_add(&prose, term, INDENT, PAINT_PLAIN, binding->help);
            }
        }
        prose_add(&prose, NULL, 0, PAINT_PLAIN, "");
    }
    prose_add(&prose, NULL, 1, PAINT_BOLD, "Columns");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        prose_add(&prose, columns[i].term, INDENT, PAINT_PLAIN, columns[i].meaning);
    list_show_prose(ui, &ui->overlay_place, area, &prose);
}

const struct screen help_screen = {draw, {back_keys, move_keys}};
