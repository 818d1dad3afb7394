#include "base/leak_suppressions.h"

#include <strings.h>

#include "base/text.h"
#include "base/text_file.h"

static void suppression_deinit(struct suppression *suppression)
{
    VEC_FOREACH (frame, &suppression->frames)
        free(frame->glob);
    vec_deinit(&suppression->frames);
    free(suppression->name);
}
DEFINE_DEINIT(suppression_deinit, struct suppression)

void suppressions_deinit(struct suppressions *suppressions)
{
    VEC_FOREACH (suppression, &suppressions->items)
        suppression_deinit(suppression);
    vec_deinit(&suppressions->items);
}

const char *suppression_prefix(const char *name)
{
    return text_starts_with(name, "{ ") ? "" : "leak:";
}

struct parser {
    const char *path;
    char *rest;
    size_t number; /* of the current line */
    char *line;    /* NULL at the end of the file */
};

/* Moves to the next line that is neither empty nor a comment. */
static char *next_line(struct parser *parser)
{
    do {
        parser->number += parser->rest != NULL;
        parser->line = parser->rest ? text_trim(strsep(&parser->rest, "\n")) : NULL;
    } while (parser->line && (!*parser->line || *parser->line == '#'));
    return parser->line;
}

/* For a line "KEY:VALUE", returns the value. Otherwise it returns NULL. */
static char *value_of(char *line, const char *key)
{
    if (strncasecmp(line, key, strlen(key)) != 0)
        return NULL;
    char *rest = text_trim(line + strlen(key));
    rest = *rest == ':' ? text_trim(rest + 1) : NULL;
    return rest && *rest ? rest : NULL;
}

static struct error *bad_line(const struct parser *parser, const char *what, const char *remedy)
{
    return error_hint(
        error_new(STATUS_USAGE, "%s:%zu: '%.60s' is not %s", parser->path, parser->number, parser->line, what), "%s",
        remedy);
}

/* ---- Valgrind's format ---- */

/* The line is "TOOL,TOOL:KIND". */
static bool is_for_leaks(char *line)
{
    char *tools = strsep(&line, ":");
    bool is_for_memcheck = false;
    while (tools)
        is_for_memcheck |= strcasecmp(text_trim(strsep(&tools, ",")), "Memcheck") == 0;
    return is_for_memcheck && strcasecmp(text_trim(line), "Leak") == 0;
}

/* Sonde calls a block reachable where valgrind calls it possibly lost, so those two kinds have nothing to suppress. */
static struct error *parse_kinds(const struct parser *parser, const char *list, struct suppression *suppression)
{
    CLEANUP(free) char *copy = xstrdup(list);
    suppression->takes_definite = suppression->takes_indirect = false;
    for (char *rest = copy; rest;) {
        const char *kind = text_trim(strsep(&rest, ","));
        bool is_all = strcasecmp(kind, "all") == 0;
        if (is_all || strcasecmp(kind, "definite") == 0)
            suppression->takes_definite = true;
        else if (strcasecmp(kind, "indirect") != 0 && strcasecmp(kind, "possible") != 0 &&
                 strcasecmp(kind, "reachable") != 0 && strcasecmp(kind, "none") != 0)
            return bad_line(parser, "a list of leak kinds",
                            "Use definite, indirect, possible, reachable, all or none.");
        suppression->takes_indirect |= is_all || strcasecmp(kind, "indirect") == 0;
    }
    return NULL;
}

static struct error *parse_frame(const struct parser *parser, struct suppression *suppression)
{
    struct frame_pattern frame = {FRAME_ANY_NUMBER};
    char *value = NULL;
    if ((value = value_of(parser->line, "fun"))) {
        frame.kind = FRAME_FUNCTION;
    } else if ((value = value_of(parser->line, "obj"))) {
        frame.kind = FRAME_MODULE;
    } else if ((value = value_of(parser->line, "src"))) {
        char *colon = strrchr(value, ':');
        frame.kind = FRAME_SOURCE;
        if (colon) {
            frame.line = (uint32_t)strtoul(colon + 1, NULL, 10);
            *colon = '\0';
        }
    } else if (!text_equal(parser->line, "...")) {
        return bad_line(parser, "a frame of a suppression", "Write fun:NAME, obj:PATH, src:FILE:LINE or three dots.");
    }
    frame.glob = value ? xstrdup(value) : NULL;
    VEC_PUSH(&suppression->frames, frame);
    return NULL;
}

/* Reads from "{" to "}". A suppression for another tool, or for another kind of error, is skipped. */
static struct error *parse_block(struct parser *parser, struct suppressions *suppressions)
{
    size_t opened = parser->number;
    CLEANUP(suppression_deinit) struct suppression suppression = {.takes_definite = true, .takes_indirect = true};
    suppression.name = xformat("{ %s }", next_line(parser) ? parser->line : "");
    if (next_line(parser) && !strchr(parser->line, ':'))
        return bad_line(parser, "a kind of suppression", "The line after a suppression's name must be Memcheck:Leak.");
    bool is_wanted = parser->line && is_for_leaks(parser->line);
    while (next_line(parser) && !text_equal(parser->line, "}")) {
        const char *kinds = value_of(parser->line, "match-leak-kinds");
        if (is_wanted)
            TRY(kinds ? parse_kinds(parser, kinds, &suppression) : parse_frame(parser, &suppression));
    }
    if (!parser->line || (is_wanted && !suppression.frames.count))
        return error_hint(
            error_new(STATUS_USAGE, "%s:%zu: this suppression is incomplete", parser->path, opened),
            "It needs a name, Memcheck:Leak, at least one frame and a closing brace, each on its own line.");
    if (is_wanted) {
        VEC_PUSH(&suppressions->items, suppression);
        suppression = (struct suppression){0};
    }
    return NULL;
}

/* ---- Files ---- */

struct error *suppressions_parse(struct suppressions *suppressions, const char *path, char *text)
{
    for (struct parser parser = {.path = path, .rest = text}; next_line(&parser);) {
        const char *pattern = value_of(parser.line, "leak");
        if (pattern)
            VEC_PUSH(&suppressions->items, (struct suppression){.name = xstrdup(pattern)});
        else if (text_equal(parser.line, "{"))
            TRY(parse_block(&parser, suppressions));
        else
            return bad_line(&parser, "a suppression",
                            "Write leak:PATTERN, where PATTERN is part of a function, source file or library name; or "
                            "use valgrind's format.");
    }
    return NULL;
}

struct error *suppressions_load(struct suppressions *suppressions, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    TRY(error_with_status(text_file_read(path, &content), STATUS_USAGE));
    return suppressions_parse(suppressions, path, content.data);
}
