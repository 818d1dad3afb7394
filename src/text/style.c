#include "text/style.h"

#include <sys/ioctl.h>

#include "base/escape.h"
#include "base/text.h"
#include "base/utf8.h"
#include "text/progress.h"

enum {
    WIDEST_PROSE = 100,
    WIDEST_TERMINAL = 10000,
};

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

bool style_enabled(FILE *stream)
{
    const char *terminal = getenv("TERM"), *force = getenv("CLICOLOR_FORCE");
    if (is_set("NO_COLOR"))
        return false;
    if (force && *force && !text_equal(force, "0"))
        return true;
    return !(terminal && text_equal(terminal, "dumb")) && isatty(fileno(stream));
}

size_t style_width(FILE *stream)
{
    const char *variable = getenv("COLUMNS");
    long columns = variable ? strtol(variable, NULL, 10) : 0;
    if (columns > 0 && columns <= WIDEST_TERMINAL)
        return (size_t)columns;
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

const char *style_code(FILE *stream, enum style style)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "\033[0m",   [STYLE_HEADING] = "\033[1m", [STYLE_DIM] = "\033[2m",
        [STYLE_ACCENT] = "\033[36m", [STYLE_GOOD] = "\033[32m",   [STYLE_WARNING] = "\033[33m",
        [STYLE_BAD] = "\033[1;31m",
    };
    return style_enabled(stream) ? codes[style] : "";
}

void style_print(FILE *stream, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);

    const char *newlines = format + strlen(format);
    while (newlines > format && newlines[-1] == '\n')
        newlines--;
    text[strlen(text) - strlen(newlines)] = '\0';

    CLEANUP(buffer_deinit) struct buffer safe = {0};
    escape_terminal(&safe, text);
    bool styled = style != STYLE_PLAIN && safe.length;
    fprintf(stream, "%s%s%s%s", styled ? style_code(stream, style) : "", buffer_text(&safe),
            styled ? style_code(stream, STYLE_PLAIN) : "", newlines);
}

void style_wrap(FILE *stream, enum style style, size_t indent, const char *text)
{
    size_t width = style_width(stream), column = indent;
    width = width ? MIN(width, WIDEST_PROSE) : WIDEST_PROSE;
    CLEANUP(free) char *words = xstrdup(text);
    char *rest = NULL;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        size_t needed = utf8_width(word);
        if (column > indent && column + 1 + needed > width) {
            fprintf(stream, "\n%*s", (int)indent, "");
            column = indent;
        } else if (column > indent) {
            fputc(' ', stream);
            column++;
        }
        style_print(stream, style, "%s", word);
        column += needed;
    }
    fputc('\n', stream);
}

static void print_message(enum style style, const char *prefix, const char *text)
{
    progress_clear();
    style_print(stderr, style, "%s", prefix);
    style_print(stderr, STYLE_PLAIN, " %s\n", text);
}

void print_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    print_message(STYLE_DIM, "sonde:", text);
}

void print_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    print_message(STYLE_WARNING, "sonde: warning:", text);
}

void print_failure(const struct error *error)
{
    print_message(STYLE_BAD, "sonde:", error->message);
    for (const char *line = error->hint; line && *line;) {
        size_t length = strcspn(line, "\n");
        style_print(stderr, STYLE_PLAIN, "       %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
}
