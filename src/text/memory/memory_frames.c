#include "text/memory/memory_frames.h"

#include "analysis/json_known.h"
#include "analysis/names/abbreviate.h"
#include "analysis/names/own.h"
#include "analysis/names/run_names.h"
#include "analysis/shape.h"
#include "base/files.h"
#include "text/figures.h"
#include "text/layout.h"

enum {
    INDENT = 2,
    NAME_COLUMN = 4,
    LEAST_NAME_WIDTH = 20,
    LEAST_CALLEE_WIDTH = 12,
    WIDEST_ALIGNED_NAME = 72,
    USUAL_PLACE_WIDTH = 24,
    LOG_WIDTH = 100
};

/* Gives the file and line of a stack's last frame, or else its module. The caller frees it. */
static char *place_of(const struct recording *recording, uint32_t stack)
{
    const struct frame *frame = stack_frame(recording, stack);
    if (frame->file)
        return xformat("%s:%u", path_basename(recording->files[frame->file]), frame->line);
    return xstrdup(stack_function(recording, stack)->kind == FUNCTION_NAMED ? module_run_name(recording, frame->module)
                                                                            : "");
}

/* Names are abbreviated to the terminal, or to a width that keeps a log readable; --depth 0 leaves them whole. */
static size_t room_for_names(bool is_whole)
{
    size_t width = style_width(stdout), taken = NAME_COLUMN + 2 + USUAL_PLACE_WIDTH;
    return is_whole ? SIZE_MAX : MAX(width ? width : LOG_WIDTH, taken + LEAST_NAME_WIDTH) - taken;
}

static void print_frame(const struct recording *recording, uint32_t stack, const char *name, bool is_site,
                        uint32_t callee, size_t name_width)
{
    CLEANUP(free) char *place = place_of(recording, stack);
    struct layout layout;
    layout_init(&layout, stdout);
    layout_move_to(&layout, INDENT);
    layout_print(&layout, STYLE_ACCENT, "%s", is_site ? ">" : "");
    layout_move_to(&layout, NAME_COLUMN);
    layout_print(&layout, is_site ? STYLE_HEADING : STYLE_PLAIN, "%s", name);
    layout_move_to(&layout, MAX(NAME_COLUMN + name_width, layout.column) + 2);
    layout_print(&layout, is_site ? STYLE_ACCENT : STYLE_DIM, "%s", place);
    size_t used = layout.column + strlen("  > "), width = style_width(stdout) ?: LOG_WIDTH;
    if (callee && used + LEAST_CALLEE_WIDTH <= width) {
        CLEANUP(free) char *called = abbreviate_name(recording->functions[callee].name, width - used);
        layout_print(&layout, STYLE_DIM, "  → ");
        layout_print_cut(&layout, STYLE_DIM, called, width - used, SHORTEN_MIDDLE);
    }
    layout_end_line(&layout);
}

void frames_print(const struct recording *recording, uint32_t stack, uint32_t site, size_t depth)
{
    uint32_t callee = 0;
    if (depth && recording_shape(recording)->tidies) {
        callee = own_callee(recording, stack, site);
        stack = site = site_tidied(recording, site);
    }
    CLEANUP(vec_deinit) VEC(uint32_t) frames = {0};
    CLEANUP(vec_deinit) VEC(struct shown_name) names = {0};
    size_t left_out = 0, name_width = 0;
    for (size_t from_site = 0; stack; stack = recording->stacks[stack].parent) {
        from_site += stack <= site;
        if (depth && from_site > depth) {
            left_out++;
            continue;
        }
        VEC_PUSH(&frames, stack);
        VEC_PUSH(&names, {stack_function(recording, stack)->name, room_for_names(!depth)});
    }
    abbreviate_names(names.items, names.count);
    VEC_FOREACH (name, &names)
        name_width = MAX(name_width, MIN(layout_measure(name->text), WIDEST_ALIGNED_NAME));
    for (size_t i = 0; i < frames.count; i++) {
        print_frame(recording, frames.items[i], names.items[i].text, frames.items[i] == site, i ? 0 : callee,
                    name_width);
        free(names.items[i].text);
    }
    if (left_out)
        style_print(stdout, STYLE_DIM, "%*s… %zu more\n", NAME_COLUMN, "", left_out);
}

void frame_write_json(struct json *json, const struct recording *recording, uint32_t stack)
{
    const struct frame *frame = stack_frame(recording, stack);
    json_string(json, "function", stack_function(recording, stack)->name);
    json_string(json, "file", frame->file ? recording->files[frame->file] : NULL);
    json_known(json, "line", frame->file ? (int64_t)frame->line : UNKNOWN);
    json_string(json, "module", frame->module ? recording->modules[frame->module].path : NULL);
}

void frames_write_json(struct json *json, const struct recording *recording, uint32_t stack)
{
    json_begin_array(json, "frames");
    for (; stack; stack = recording->stacks[stack].parent) {
        json_begin_object(json, NULL);
        frame_write_json(json, recording, stack);
        json_bool(json, "inlined", stack_frame(recording, stack)->is_inlined);
        json_end_object(json);
    }
    json_end_array(json);
}

void frame_add_columns(struct table *table)
{
    table_column(table,
                 (struct column){"function", "Function", CELL_TEXT, .shorten = SHORTEN_MIDDLE, .has_names = true});
    figures_add_place_columns(table, PLACE_OF_COST);
}

void frame_add_cells(struct table *table, const struct recording *recording, uint32_t stack)
{
    const struct frame *frame = stack_frame(recording, stack);
    struct group_label label = group_label(recording, GROUP_BY_LINE, frame->source_line);
    table_text(table, label.name);
    figures_add_place_of(table, &label);
}

char *frames_fold(const struct recording *recording, uint32_t stack)
{
    CLEANUP(vec_deinit) VEC(const char *) names = {0};
    for (; stack; stack = recording->stacks[stack].parent)
        VEC_PUSH(&names, stack_function(recording, stack)->name);
    struct buffer folded = {0};
    while (names.count) {
        buffer_puts(&folded, VEC_POP(&names));
        buffer_puts(&folded, names.count ? ";" : "");
    }
    return buffer_take(&folded);
}

void table_figure(struct table *table, int64_t value)
{
    if (value == UNKNOWN)
        table_null(table);
    else
        table_int(table, value);
}
