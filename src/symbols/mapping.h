/* Read-only file mappings that survive the truncation of their file.
 *
 * Touching a page past the end of a file raises SIGBUS. A handler turns such a mapping into zeros and marks it lost,
 * so readers carry on and ask afterwards whether to believe what they read. */
#pragma once

#include <sys/stat.h>

#include "symbols/bytes.h"

struct mapping;

enum {
    MAPPING_PREFACE_SIZE = 4096
};

/* NULL unless `path` is a readable, regular file that is not empty. Keeps no descriptor. */
struct mapping *mapping_open(const char *path, struct stat *status);
void mapping_close(struct mapping *mapping); /* accepts NULL */

struct bytes mapping_bytes(const struct mapping *mapping);

/* The MAPPING_PREFACE_SIZE writable bytes that lie directly in front of the file's first byte. A header written there
 * forms one block of memory with the file. They cost nothing until they are used. */
void *mapping_preface(struct mapping *mapping);

/* Whether the file has become shorter than the mapping, which now reads as zeros. */
bool mapping_is_lost(const struct mapping *mapping);
