#include "text/memory/memory_frames.h"

#include "analysis/json_known.h"
#include "analysis/names/abbreviate.h"
#include "analysis/names/own.h"
#include "base/files.h"
#include "base/text.h"
#include "text/figures.h"
#include "text/layout.h"

enum {
    INDENT = 2,
    NAME_COLUMN = 4,
    LEAST_NAME_WIDTH = 20,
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
    return xstrdup(stack_function(recording, stack)->kind == FUNCTION_NAMED ? recording->modules[frame->module].name
                                                                            : "");
}

/* Names are abbreviated to the terminal, or to a width that keeps a log readable; --depth 0 leaves them whole. */
static char *name_of(const struct recording *recording, uint32_t stack, size_t room)
{
    return abbreviate_name(stack_function(recording, stack)->name, room);
}

static size_t room_for_names(bool is_whole)
{
    size_t width = style_width(stdout), taken = NAME_COLUMN + 2 + USUAL_PLACE_WIDTH;
    return is_whole ? SIZE_MAX : MAX(width ? width : LOG_WIDTH, taken + LEAST_NAME_WIDTH) - taken;
}

static void print_frame(const struct recording *recording, uint32_t stack, bool is_site, size_t room, size_t name_width)
{
    CLEANUP(free) char *name = name_of(recording, stack, room);
    CLEANUP(free) char *place = place_of(recording, stack);
    struct layout layout;
    layout_init(&layout, stdout);
    layout_move_to(&layout, INDENT);
    layout_print(&layout, STYLE_ACCENT, "%s", is_site ? ">" : "");
    layout_move_to(&layout, NAME_COLUMN);
    layout_print_cut(&layout, is_site ? STYLE_HEADING : STYLE_PLAIN, name, room, SHORTEN_MIDDLE);
    layout_move_to(&layout, MAX(NAME_COLUMN + name_width, layout.column) + 2);
    layout_print(&layout, is_site ? STYLE_ACCENT : STYLE_DIM, "%s", place);
    layout_end_line(&layout);
}

void frames_print(const struct recording *recording, uint32_t stack, uint32_t site, size_t depth)
{
    CLEANUP(vec_deinit) VEC(uint32_t) frames = {0};
    size_t site_index = 0, name_width = 0, room = room_for_names(!depth);
    for (; stack; stack = recording->stacks[stack].parent) {
        const char *name = stack_function(recording, stack)->name;
        if (depth && frames.count && stack < site && function_is_start_up(recording, stack_function(recording, stack)))
            break;
        site_index = stack == site ? frames.count : site_index;
        VEC_PUSH(&frames, stack);
        if (depth && stack <= site && text_equal(name, "main"))
            break;
    }
    /* If many frames lie between the site and the allocator, only those at the two ends are shown. */
    size_t head = depth ? depth / 4 : SIZE_MAX, resume = site_index > head + 2 ? site_index - 1 : 0;
    size_t skipped = resume ? resume - head : 0;
    size_t end = depth ? MIN(frames.count, MAX(depth + skipped, site_index + 1)) : frames.count;
    for (size_t i = 0; i < end; i++) {
        CLEANUP(free) char *name = name_of(recording, frames.items[i], room);
        size_t width = MIN(layout_measure(name), room);
        if (i < head || i >= resume)
            name_width = MAX(name_width, MIN(width, WIDEST_ALIGNED_NAME));
    }
    for (size_t i = 0; i < end; i++) {
        if (i < head || i >= resume)
            print_frame(recording, frames.items[i], i == site_index, room, name_width);
        else if (i == head)
            style_print(stdout, STYLE_DIM, "%*s… %zu frames\n", NAME_COLUMN, "", skipped);
    }
    if (end < frames.count)
        style_print(stdout, STYLE_DIM, "%*s… %zu more\n", NAME_COLUMN, "", frames.count - end);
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
    table_column(table, (struct column){"function", "Function", CELL_TEXT, .shorten = SHORTEN_MIDDLE});
    figures_add_place_columns(table, PLACE_OF_COST);
}

void frame_add_cells(struct table *table, const struct recording *recording, uint32_t stack)
{
    const struct frame *frame = stack_frame(recording, stack);
    table_text(table, stack_function(recording, stack)->name);
    figures_add_place(table, frame->file ? recording->files[frame->file] : NULL, frame->line,
                      frame->module ? recording->modules[frame->module].path : NULL);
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
