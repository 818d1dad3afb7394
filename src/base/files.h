/* Reading and writing whole files. Errors have STATUS_FAILED and name the path; descriptors close on exec. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Replaces the content of `out` with the file's, which may be a pipe or in /proc. More than `limit` bytes is an error.
 */
struct error *file_read(const char *path, size_t limit, struct buffer *out);

/* Writes all of `data`, through short writes and signals. False with errno set. */
bool file_write_all(int fd, const void *data, size_t size);

/* Creates an empty file, open for reading and writing. If the path is taken, the error says to use --force. */
struct error *file_create(const char *path, mode_t mode, int *fd);

/*
 * A file that appears under its name only once it is whole. Devices and pipes, such as /dev/stdout, are written
 * directly, and so is stdout when the path is NULL or "-".
 */
struct output_file {
    FILE *stream;
    char *path, *temporary;
    bool overwrite;
};

/* Fails at once if the path cannot be written, or is taken and `overwrite` is false. */
struct error *output_file_open(struct output_file *file, const char *path, mode_t mode, bool overwrite);
/* Reports any write error on the stream, then puts the file in place. */
struct error *output_file_commit(struct output_file *file);
/* Discards what was not committed. */
void output_file_deinit(struct output_file *file);
DEFINE_DEINIT(output_file_deinit, struct output_file)

/* Like `mkdir -p`. */
struct error *directory_create(const char *path, mode_t mode);

/* What follows the last slash. */
const char *path_basename(const char *path);
/* What comes before the last slash, "/" or ".", for the caller to free. */
char *path_dirname(const char *path);
