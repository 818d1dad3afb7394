/* The paths that debug information holds, which need not exist on this machine. */
#pragma once

/* `path` in `directory` (which may be NULL), unless it is absolute, with "." and ".." resolved as text. From malloc. */
char *path_resolve(const char *directory, const char *path);
