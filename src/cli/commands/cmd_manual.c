/* The man pages and the Markdown reference, which the build asks for. */
#include <ctype.h>

#include "base/files.h"
#include "cli/help/help.h"

static void roff_line(FILE *out, const char *text)
{
    fputs("\\&", out);
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\e", out);
        else if (*text == '-')
            fputs("\\-", out);
        else if (*text == '\'')
            fputs("\\(aq", out);
        else if (*text == '\n')
            fputs("\n\\&", out);
        else
            fputc(*text, out);
    }
    fputc('\n', out);
}

static void put_capitals(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(toupper((unsigned char)*text), out);
}

static void roff_heading(FILE *out, const char *title)
{
    fputs(".SH ", out);
    put_capitals(out, strcmp(title, "Usage") == 0 ? "Synopsis" : title);
    fputc('\n', out);
}

static void roff_paragraph(FILE *out, const char *text)
{
    fputs(".PP\n", out);
    roff_line(out, text);
}

static void roff_code(FILE *out, const char *lines)
{
    fputs(".nf\n", out);
    roff_line(out, lines);
    fputs(".fi\n", out);
}

static void roff_item(FILE *out, const char *term, size_t width __attribute__((unused)), const char *meaning)
{
    fputs(".TP\n.B ", out);
    roff_line(out, term + strspn(term, " "));
    roff_line(out, meaning);
}

/* Without a `command`, sonde(1). */
static struct error *write_man_page(const char *folder, const struct command *command)
{
    CLEANUP(free) char *name = command ? xformat("sonde-%s", command->name) : xstrdup("sonde");
    CLEANUP(free) char *path = xformat("%s/%s.1", folder, name);
    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(output_file_open(&file, path, 0644, true));
    struct help_writer writer = {file.stream, roff_heading, roff_paragraph, roff_code, roff_item};

    fputs(".TH ", file.stream);
    put_capitals(file.stream, name);
    fprintf(file.stream, " 1 \"\" \"Sonde " SONDE_VERSION "\" \"Sonde manual\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n",
            name, command ? command->summary : HELP_TAGLINE);
    if (command)
        help_write_command(&writer, command);
    else
        help_write_overview(&writer);
    fprintf(file.stream, ".SH SEE ALSO\n%s\n",
            command ? ".BR sonde (1)" : "Each command has a page of its own, such as\n.BR sonde\\-run (1).");
    return output_file_commit(&file);
}

static struct error *write_man_pages(const char *folder, const struct command *const *commands)
{
    TRY(directory_create(folder, 0755));
    for (size_t i = 0; commands[i]; i++)
        TRY(write_man_page(folder, commands[i]));
    return write_man_page(folder, NULL);
}

static void markdown_line(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr("\\*_<[", *text) ? "\\" : "", *text);
    fputc('\n', out);
}

static void markdown_heading(FILE *out, const char *title)
{
    fprintf(out, "\n**%s**\n\n", title);
}

static void markdown_paragraph(FILE *out, const char *text)
{
    fputc('\n', out);
    markdown_line(out, text);
}

static void markdown_code(FILE *out, const char *lines)
{
    fprintf(out, "```text\n%s\n```\n", lines);
}

static void markdown_item(FILE *out, const char *term, size_t width __attribute__((unused)), const char *meaning)
{
    fprintf(out, "- `%s`: ", term + strspn(term, " "));
    markdown_line(out, meaning);
}

static void write_reference(const struct command *const *commands)
{
    struct help_writer writer = {stdout, markdown_heading, markdown_paragraph, markdown_code, markdown_item};
    puts("# Commands\n\n`make reference` writes this page from the table that also gives `--help` and the man pages.");
    help_write_overview(&writer);
    for (size_t i = 0; commands[i]; i++) {
        printf("\n## sonde %s\n\n%s.\n", commands[i]->name, commands[i]->summary);
        help_write_command(&writer, commands[i]);
    }
}

static struct error *run_manual(struct invocation *invocation)
{
    CLEANUP(free) const struct command **commands = commands_visible();
    const char *folder = option_text(invocation, "man", NULL);
    if (folder)
        return write_man_pages(folder, commands);
    write_reference(commands);
    return NULL;
}

static const struct option_spec specs[] = {
    {"man", 0, OPTION_PATH, "DIR", "Write man pages into DIR instead"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_manual = {
    .name = "manual",
    .section = SECTION_HIDDEN,
    .summary = "Print the reference of all commands in Markdown",
    .groups = {&options},
    .run = run_manual,
};
