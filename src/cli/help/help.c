#include "cli/help/help.h"

#include "base/text.h"
#include "text/style.h"

enum {
    INDENT = 2,
    WIDEST_TERM = 28,
};

static void terminal_heading(FILE *out, const char *title)
{
    fputc('\n', out);
    style_print(out, STYLE_HEADING, "%s:\n", title);
}

static void terminal_paragraph(FILE *out, const char *text)
{
    fputc('\n', out);
    style_wrap(out, STYLE_PLAIN, 0, text);
}

static void terminal_code(FILE *out, const char *lines)
{
    CLEANUP(free) char *copy = xstrdup(lines);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        style_print(out, line[0] == '#' ? STYLE_DIM : STYLE_ACCENT, "%*s%s\n", INDENT, "", line);
}

static void terminal_item(FILE *out, const char *term, size_t width, const char *meaning)
{
    size_t column = INDENT + MIN(width, WIDEST_TERM) + 2, used = INDENT + strlen(term);
    style_print(out, STYLE_ACCENT, "%*s%s", INDENT, "", term);
    if (used + 2 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", (int)(column - used), "");
    style_wrap(out, STYLE_PLAIN, column, meaning);
}

struct help_writer help_for_terminal(FILE *out)
{
    return (struct help_writer){out, terminal_heading, terminal_paragraph, terminal_code, terminal_item};
}

static void write_command_list(const struct help_writer *writer)
{
    static const char *const titles[] = {
        [SECTION_RECORD] = "Record",
        [SECTION_READ] = "Read a recording",
        [SECTION_COMPARE] = "Compare and share",
        [SECTION_OTHER] = "Other commands",
    };
    CLEANUP(free) const struct command **commands = commands_visible();
    size_t width = 0;
    for (size_t i = 0; commands[i]; i++)
        width = MAX(width, strlen(commands[i]->name));
    for (size_t i = 0; commands[i]; i++) {
        if (i == 0 || commands[i]->section != commands[i - 1]->section)
            writer->heading(writer->out, titles[commands[i]->section]);
        writer->item(writer->out, commands[i]->name, width, commands[i]->summary);
    }
}

void help_write_overview(const struct help_writer *writer)
{
    writer->heading(writer->out, "Usage");
    writer->code(writer->out, "sonde run [OPTION...] [--] PROGRAM [ARG...]\n"
                              "sonde COMMAND [OPTION...] [OPERAND...]\n"
                              "sonde --help | --version");
    write_command_list(writer);
    writer->paragraph(writer->out, "Without FILE, a command reads the newest recording in the current folder. "
                                   "`sonde help COMMAND` shows a command's options, with examples.");
    writer->paragraph(writer->out,
                      "Sizes are written like 4096, 10MB or 10MiB, and durations like 250ms, 30s or 1h30m.");
    writer->paragraph(writer->out,
                      "Exit status: 0 done, 1 failed, 2 bad usage, 3 a budget was exceeded or a capture is invalid, "
                      "4 no such process, 5 not permitted, 6 not a readable recording. `sonde run` exits as its "
                      "program did, or with 23 leaked, 124 timed out, 125 Sonde failed, 126 cannot execute, "
                      "127 not found.");
}

static void write_usage(const struct help_writer *writer, const struct command *command)
{
    CLEANUP(buffer_deinit) struct buffer lines = {0};
    CLEANUP(free) char *forms = xstrdup(command->operands ? command->operands : "");
    for (char *rest = forms, *form; (form = strsep(&rest, "\n"));)
        buffer_printf(&lines, "%ssonde %s%s%s%s", lines.length ? "\n" : "", command->name,
                      command->groups[0] ? " [OPTION...]" : "", *form ? " " : "", form);
    writer->heading(writer->out, "Usage");
    writer->code(writer->out, buffer_text(&lines));
}

static char *option_term(const struct option_spec *spec)
{
    char letter[] = {'-', spec->letter, ',', '\0'};
    struct buffer term = {0};
    buffer_printf(&term, "%3s --%s", spec->letter ? letter : "", spec->name);
    if (spec->value_name)
        buffer_printf(&term, " %s", spec->value_name);
    for (size_t i = 0; spec->type == OPTION_FLAG && spec->choices && spec->choices[i]; i++)
        buffer_printf(&term, "%s%s%s", i ? "|" : "[=", spec->choices[i], spec->choices[i + 1] ? "" : "]");
    return buffer_take(&term);
}

/* The choices are listed unless the value's name already spells them out. */
static char *option_meaning(const struct option_spec *spec)
{
    if (spec->type != OPTION_CHOICE || strchr(spec->value_name, '|'))
        return xstrdup(spec->help);
    CLEANUP(free) char *choices = choices_describe(spec->choices);
    return xformat("%s. %s is %s", spec->help, spec->value_name, choices);
}

static size_t widest_term(const struct command *command)
{
    size_t width = 0;
    for (struct option_walk walk = {command}; option_walk_next(&walk);) {
        CLEANUP(free) char *term = option_term(walk.spec);
        if (!walk.spec->hidden)
            width = MAX(width, strlen(term));
    }
    return width;
}

static void write_options_titled(const struct help_writer *writer, const struct command *command, const char *title)
{
    size_t width = widest_term(command), written = 0;
    for (struct option_walk walk = {command}; option_walk_next(&walk);) {
        if (walk.spec->hidden || !text_equal(walk.group->title, title))
            continue;
        if (written++ == 0)
            writer->heading(writer->out, title);
        CLEANUP(free) char *term = option_term(walk.spec);
        CLEANUP(free) char *meaning = option_meaning(walk.spec);
        writer->item(writer->out, term, width, meaning);
    }
}

static void write_options(const struct help_writer *writer, const struct command *command)
{
    for (size_t i = 0; i < COMMAND_MAX_GROUPS && command->groups[i]; i++) {
        size_t first = 0;
        while (!text_equal(command->groups[first]->title, command->groups[i]->title))
            first++;
        if (first == i)
            write_options_titled(writer, command, command->groups[i]->title);
    }
}

static void write_examples(const struct help_writer *writer, const struct command *command)
{
    CLEANUP(buffer_deinit) struct buffer lines = {0};
    for (size_t i = 0; i < COMMAND_MAX_EXAMPLES && command->examples[i].line; i++)
        buffer_printf(&lines, "%s# %s\n%s", i ? "\n" : "", command->examples[i].meaning, command->examples[i].line);
    if (lines.length) {
        writer->heading(writer->out, "Examples");
        writer->code(writer->out, lines.data);
    }
}

void help_write_command(const struct help_writer *writer, const struct command *command)
{
    write_usage(writer, command);
    CLEANUP(free) char *description = xstrdup(command->description ? command->description : "");
    for (char *rest = description, *paragraph; (paragraph = strsep(&rest, "\n"));)
        if (*paragraph)
            writer->paragraph(writer->out, paragraph);
    write_options(writer, command);
    write_examples(writer, command);
}
