/* The text of a source file, read from where a recording says that it was. */
#pragma once

#include "analysis/recording.h"
#include "base/vec.h"

struct source_text {
    char *content;
    VEC(char *) lines; /* without their ends; line N is at N - 1 */
    bool is_newer;     /* than the recording, so its lines may have moved */
    int64_t modified;  /* in Unix seconds */
};

/* NULL if the file cannot be read or is not source code. */
struct source_text *source_text_read(const struct recording *recording, uint32_t file);
struct source_text *source_text_read_path(const struct recording *recording, const char *path);
void source_text_destroy(struct source_text *text);
DEFINE_CLEANUP(source_text_destroy, struct source_text *)
