/* A listening socket with a path, which does not stay behind for long if sonde is killed.
 *
 * Its owner holds a lock on an empty file beside it. So any later sonde of the same user can tell that the owner has
 * gone, whatever namespaces the two are in, and removes both files when it closes its own. */
#pragma once

struct socket_file {
    char *path; /* NULL if there is no socket */
    int fd, lock;
};

/* Listens at REGION_SOCKET_PATH_PREFIX and `name`, for any user. On failure `file->path` is NULL. */
void socket_file_open(struct socket_file *file, const char *name);

void socket_file_close(struct socket_file *file);
