/* Writes the files that tests read. */
#pragma once

#include "base/files.h"

/* Gives `path` this content in one step, and a new inode. */
static inline struct error *replace_file(const char *path, const void *data, size_t size)
{
    CLEANUP(output_file_deinit) struct output_file file = {0};
    TRY(output_file_open(&file, path, 0600, true));
    fwrite(data, 1, size, file.stream);
    return output_file_commit(&file);
}
