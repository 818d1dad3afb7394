/* Compression for the formats that hold gzip data. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends `data` to `out` as one gzip member. */
struct error *gzip_append(struct buffer *out, const struct buffer *data);
