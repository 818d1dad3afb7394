#include "analysis/names/source_text.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"

enum {
    MOST_BYTES = 16 << 20
};

/* A recording is untrusted, and a report is passed on: it must not be able to pull in keys or settings by name. */
static bool is_source_path(const char *path)
{
    static const char *const extensions[] = {"c",   "h",   "cc",  "cp",  "cpp", "cxx", "c++", "hh", "hpp", "hxx",
                                             "h++", "inc", "inl", "ipp", "tcc", "tpp", "rs",  "s",  "asm", "cu",
                                             "m",   "mm",  "d",   "zig", "go",  "f",   "f90", "y",  "l",   "pyx"};
    const char *dot = strrchr(path_basename(path), '.');
    for (size_t i = 0; dot && i < COUNT_OF(extensions); i++)
        if (strcasecmp(dot + 1, extensions[i]) == 0)
            return true;
    return text_starts_with(path, "/usr/include/");
}

static bool read_source(const char *path, struct buffer *text, struct stat *status)
{
    CLEANUP(free) char *real = path[0] == '/' ? realpath(path, NULL) : NULL;
    if (!real || !is_source_path(real) || stat(real, status) != 0 || !S_ISREG(status->st_mode))
        return false;
    CLEANUP(error_free) struct error *error = file_read(real, MOST_BYTES, text);
    return !error && text->length && strlen(text->data) == text->length;
}

struct source_text *source_text_read(const struct recording *recording, uint32_t file)
{
    return source_text_read_path(recording, recording->files[file]);
}

struct source_text *source_text_read_path(const struct recording *recording, const char *path)
{
    CLEANUP(buffer_deinit) struct buffer content = {0};
    struct stat status;
    if (!read_source(path, &content, &status))
        return NULL;
    struct source_text *text = xcalloc(1, sizeof *text);
    text->content = buffer_take(&content);
    text->modified = status.st_mtime;
    text->is_newer = recording->run_count > 1 && status.st_mtime > recording->runs[1].unix_time / NS_PER_SECOND;
    for (char *rest = text->content; rest && *rest;) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        VEC_PUSH(&text->lines, line);
    }
    return text;
}

void source_text_destroy(struct source_text *text)
{
    if (!text)
        return;
    vec_deinit(&text->lines);
    free(text->content);
    free(text);
}
