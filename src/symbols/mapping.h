/* Read-only file mappings that survive the truncation of their file.
 *
 * Touching a page past the end of a file raises SIGBUS. A handler turns such a mapping into zeros and marks it lost,
 * so readers carry on and ask afterwards whether to believe what they read. */
#pragma once

#include <sys/stat.h>

#include "symbols/bytes.h"

struct mapping;

/* NULL unless `path` is a readable, regular file that is not empty. Keeps no descriptor. */
struct mapping *mapping_open(const char *path, struct stat *status);
void mapping_close(struct mapping *mapping); /* accepts NULL */

struct bytes mapping_bytes(const struct mapping *mapping);
bool mapping_is_lost(const struct mapping *mapping);
