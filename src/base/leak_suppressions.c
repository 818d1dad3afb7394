#include "base/leak_suppressions.h"

#include <strings.h>

#include "base/text.h"
#include "base/text_file.h"

void suppressions_deinit(struct suppressions *suppressions)
{
    VEC_FOREACH (pattern, &suppressions->patterns)
        free(*pattern);
    vec_deinit(&suppressions->patterns);
}

/* The pattern of a line "leak:PATTERN", or NULL. */
static const char *pattern_of(char *line)
{
    if (strncasecmp(line, "leak", strlen("leak")) != 0)
        return NULL;
    char *rest = text_trim(line + strlen("leak"));
    if (*rest != ':')
        return NULL;
    rest = text_trim(rest + 1);
    return *rest ? rest : NULL;
}

struct error *suppressions_load(struct suppressions *suppressions, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    TRY(error_with_status(text_file_read(path, &content), STATUS_USAGE));
    char *rest = content.data;
    for (size_t number = 1; rest; number++) {
        char *line = text_trim(strsep(&rest, "\n"));
        if (!*line || *line == '#')
            continue;
        const char *pattern = pattern_of(line);
        if (!pattern)
            return error_hint(error_new(STATUS_USAGE, "%s:%zu: '%.60s' is not a suppression", path, number, line),
                              "Write leak:PATTERN, where PATTERN is part of a function, source file or library name.");
        VEC_PUSH(&suppressions->patterns, xstrdup(pattern));
    }
    return NULL;
}

bool suppression_matches(const char *pattern, const char *text)
{
    if (!text || !*text)
        return false;
    bool at_start = *pattern == '^';
    pattern += at_start;
    for (;;) {
        size_t length = strcspn(pattern, "*$"), left = strlen(text);
        if (pattern[length] == '$')
            return (at_start ? left == length : left >= length) && memcmp(text + left - length, pattern, length) == 0;
        const char *found = memmem(text, left, pattern, length);
        if (!found || (at_start && found != text))
            return false;
        if (!pattern[length])
            return true;
        text = found + length;
        pattern += length + 1;
        at_start = false;
    }
}

/* LeakSanitizer sees a C++ function with its parameters, and Sonde's names have none. So "Cache::add(int)" and
 * "Cache::add(*" are also tried as "Cache::add$". */
static bool matches_without_parameters(const char *pattern, const char *function)
{
    const char *parameters = strrchr(pattern, '(');
    if (!parameters || parameters == pattern || parameters[-1] == '*' || parameters[-1] == '^')
        return false;
    CLEANUP(free) char *bare = xformat("%.*s$", (int)(parameters - pattern), pattern);
    return suppression_matches(bare, function);
}

const char *suppressions_match_frame(const struct suppressions *suppressions, const char *function, const char *linkage,
                                     const char *file, const char *module)
{
    VEC_FOREACH (pattern, &suppressions->patterns) {
        if (suppression_matches(*pattern, function) || suppression_matches(*pattern, file) ||
            suppression_matches(*pattern, module) || (linkage && matches_without_parameters(*pattern, function)))
            return *pattern;
    }
    return NULL;
}

void suppressions_spread(const char **patterns, size_t node_count, const struct suppression_edge *edges,
                         size_t edge_count)
{
    /* Each node's edges form a list, in which 0 is the end and N is edge N - 1. */
    CLEANUP(free) size_t *first = xcalloc(node_count, sizeof *first);
    CLEANUP(free) size_t *next = xcalloc(edge_count, sizeof *next);
    for (size_t i = 0; i < edge_count; i++) {
        next[i] = first[edges[i].holder];
        first[edges[i].holder] = i + 1;
    }

    CLEANUP(vec_deinit) VEC(size_t) pending = {0};
    for (size_t node = 0; node < node_count; node++)
        if (patterns[node])
            VEC_PUSH(&pending, node);
    while (pending.count) {
        size_t holder = VEC_POP(&pending);
        for (size_t link = first[holder]; link; link = next[link - 1]) {
            size_t held = edges[link - 1].held;
            if (!patterns[held]) {
                patterns[held] = patterns[holder];
                VEC_PUSH(&pending, held);
            }
        }
    }
}
