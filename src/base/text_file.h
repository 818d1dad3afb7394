/* Reads a file that a person typed, however their editor saved it. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Gives UTF-8 without a byte order mark, with every line ended by LF. The file may be UTF-16, and may end its lines
 * with CRLF or CR. One that is larger than 16 MiB or is not text is an error. */
struct error *text_file_read(const char *path, struct buffer *out);
