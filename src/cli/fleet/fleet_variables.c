#include "cli/fleet/fleet_variables.h"

#include <stddef.h>
#include <strings.h>

#include "base/files.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    MAX_FILE_SIZE = 64 << 10
};

static const struct variable {
    const char *name;
    size_t offset;
    bool is_credential;
} known[] = {
    {"SONDE_SERVE_TOKEN", offsetof(struct fleet_variables, serve_token), true},
    {"SONDE_PUSH_SERVICE", offsetof(struct fleet_variables, service)},
    {"SONDE_PUSH_LABELS", offsetof(struct fleet_variables, labels)},
    {"SONDE_PUSH_TENANT", offsetof(struct fleet_variables, tenant), true},
    {"SONDE_PUSH_USER", offsetof(struct fleet_variables, user), true},
    {"SONDE_PUSH_PASSWORD", offsetof(struct fleet_variables, password), true},
    {"SONDE_PUSH_TOKEN", offsetof(struct fleet_variables, token), true},
};

static char **slot_of(struct fleet_variables *variables, const struct variable *variable)
{
    return (char **)((char *)variables + variable->offset);
}

static void set(char **slot, const char *value)
{
    free(*slot);
    *slot = *value ? xstrdup(value) : NULL;
}

void fleet_variables_init(struct fleet_variables *variables)
{
    *variables = (struct fleet_variables){0};
    for (const struct variable *variable = known; variable < known + COUNT_OF(known); variable++) {
        char *value = getenv(variable->name);
        if (!value)
            continue;
        CLEANUP(free) char *copy = xstrdup(value);
        set(slot_of(variables, variable), text_trim(copy));
        if (variable->is_credential) {
            explicit_bzero(value, strlen(value)); /* /proc/PID/environ would still show it */
            unsetenv(variable->name);
        }
    }
}

void fleet_variables_deinit(struct fleet_variables *variables)
{
    for (const struct variable *variable = known; variable < known + COUNT_OF(known); variable++)
        free(*slot_of(variables, variable));
}

/* Gives the text without a byte order mark. It lasts as long as `content`. */
static struct error *read_text(const char *path, struct buffer *content, char **text)
{
    TRY(error_with_status(file_read(path, MAX_FILE_SIZE, content), STATUS_USAGE));
    if (strlen(buffer_text(content)) != content->length)
        return error_hint(error_new(STATUS_USAGE, "%s is not plain text", path), "Save it as UTF-8.");
    buffer_putc(content, '\n');
    *text = content->data + (text_starts_with(content->data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    return NULL;
}

static char *unquote(char *value)
{
    size_t length = strlen(value);
    if (length < 2 || !strchr("\"'", *value) || value[length - 1] != *value)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

/* No error repeats the line, which may be a stray password. */
static struct error *read_line(struct fleet_variables *variables, char *line)
{
    if (!*line || *line == '#')
        return NULL;
    char *value = line + (text_starts_with(line, "export ") ? strlen("export ") : 0);
    const char *name = text_trim(strsep(&value, "="));
    for (const struct variable *variable = known; value && variable < known + COUNT_OF(known); variable++) {
        if (strcasecmp(name, variable->name) == 0) {
            set(slot_of(variables, variable), unquote(text_trim(value)));
            return NULL;
        }
    }
    return error_hint(error_new(STATUS_USAGE, "this line sets nothing that Sonde knows"),
                      "Write NAME=VALUE, where NAME is SONDE_PUSH_ and one of SERVICE, LABELS, TENANT, USER, PASSWORD "
                      "or TOKEN.");
}

struct error *fleet_variables_read(struct fleet_variables *variables, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    char *rest = NULL;
    TRY(read_text(path, &content, &rest));
    for (size_t number = 1; rest; number++)
        TRY(error_wrap(read_line(variables, text_trim(strsep(&rest, "\n"))), "%s:%zu", path, number));
    return NULL;
}

struct error *fleet_variables_read_token(struct fleet_variables *variables, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    char *text = NULL;
    TRY(read_text(path, &content, &text));
    text = text_trim(text);
    if (!*text || strchr(text, '\n'))
        return error_new(STATUS_USAGE, "%s must hold the token alone, on one line", path);
    set(&variables->serve_token, text);
    return NULL;
}
