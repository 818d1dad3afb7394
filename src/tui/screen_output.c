/* The latest lines that the program wrote, as plain text: escape sequences are dropped. */
#include <sys/stat.h>

#include "base/files.h"
#include "tui/ui.h"

enum {
    MOST_LINES = 10000,
    LONGEST_LINE = 4096,
    MOST_BACKLOG = 1 << 20, /* what is older than this is not on show, though it is kept for the end */
    TAB_STOP = 8,
};

enum {
    IN_TEXT,
    AFTER_ESCAPE,
    IN_CONTROL, /* ESC [, up to a letter */
    IN_STRING,  /* ESC ], up to a bell or the next escape */
};

static void end_line(struct output_state *output)
{
    if (output->lines.count == 2 * MOST_LINES) {
        for (size_t i = 0; i < MOST_LINES; i++)
            free(output->lines.items[i]);
        memmove(output->lines.items, output->lines.items + MOST_LINES, MOST_LINES * sizeof(char *));
        output->lines.count = MOST_LINES;
    }
    VEC_PUSH(&output->lines, buffer_take(&output->open_line));
    output->escape = IN_TEXT;
}

static int after_escaped_byte(int escape, char byte)
{
    if (escape == AFTER_ESCAPE)
        return byte == '[' ? IN_CONTROL : byte == ']' ? IN_STRING : byte >= ' ' && byte < '0' ? AFTER_ESCAPE : IN_TEXT;
    return (escape == IN_CONTROL ? byte >= '@' : byte == '\a') ? IN_TEXT : escape;
}

static void take_byte(struct output_state *output, char byte)
{
    struct buffer *line = &output->open_line;
    if (byte == '\n') {
        end_line(output);
    } else if (byte == '\033') {
        output->escape = AFTER_ESCAPE;
    } else if (output->escape != IN_TEXT) {
        output->escape = after_escaped_byte(output->escape, byte);
    } else if (byte == '\r') {
        output->saw_return = true;
    } else if (byte == '\t' || (unsigned char)byte >= ' ') {
        if (output->saw_return) /* a progress bar draws over itself */
            buffer_clear(line);
        output->saw_return = false;
        if (byte == '\t')
            buffer_repeat(line, " ", TAB_STOP - line->length % TAB_STOP);
        else
            buffer_putc(line, byte);
        if (line->length >= LONGEST_LINE)
            end_line(output);
    }
}

bool output_catch_up(struct ui *ui)
{
    struct output_state *output = &ui->output;
    struct stat status;
    if (ui->request->output < 0 || fstat(ui->request->output, &status) != 0 || status.st_size <= output->offset)
        return false;
    output->offset = MAX(output->offset, status.st_size - MOST_BACKLOG);
    size_t wanted = (size_t)(status.st_size - output->offset);
    CLEANUP(free) char *bytes = xmalloc(wanted);
    ssize_t size = pread(ui->request->output, bytes, wanted, output->offset);
    for (ssize_t i = 0; i < size; i++)
        take_byte(output, bytes[i]);
    output->offset += MAX(size, 0);
    bool needs_drawing = ui->tab == TAB_OUTPUT || !output->has_news;
    output->has_news = true;
    return needs_drawing;
}

void output_send(const struct ui *ui, const char *text)
{
    file_write_all(ui->request->input, text, strlen(text));
}

void output_deinit(struct output_state *output)
{
    VEC_FOREACH (line, &output->lines)
        free(*line);
    vec_deinit(&output->lines);
    buffer_deinit(&output->open_line);
}

/* The screen follows the end of the output, unless the user has scrolled away from there. */
static void draw(struct ui *ui, struct rect area)
{
    struct output_state *output = &ui->output;
    struct place *place = &ui->places[TAB_OUTPUT];
    int count = (int)output->lines.count + (output->open_line.length > 0);
    int last_top = MAX(count - area.height, 0);
    place->index = place->index >= output->last_top ? last_top : MAX(MIN(place->index, last_top), 0);
    output->last_top = last_top;
    output->has_news = false;
    ui->place = place;
    ui->page = area.height;
    if (!count)
        draw_notice(area, "The program has written nothing to the terminal.",
                    "What it writes is shown here, and again when this view closes.");
    for (int y = 0; y < area.height && place->index + y < count; y++) {
        size_t index = (size_t)place->index + (size_t)y;
        struct pen pen = pen_at(area, y);
        pen_print(&pen, PAINT_PLAIN, "%s",
                  index < output->lines.count ? output->lines.items[index] : output->open_line.data);
    }
}

static void begin_input(struct ui *ui, int unused)
{
    (void)unused;
    ui->prompt = PROMPT_INPUT;
}

static bool takes_input(const struct ui *ui)
{
    return ui->request->input >= 0;
}

const struct binding output_keys[] = {
    {{'i', PRESS_ENTER},
     begin_input,
     0,
     "i Enter",
     "Type lines for the program to read",
     "i",
     "Type to the program",
     takes_input},
    {{0}},
};

const struct screen output_screen = {draw, {output_keys, move_keys}};
