#include "export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    LEVEL = 3, /* higher levels take several times as long for a few percent */
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    MEMORY_LEVEL = 8,
    CHUNK_SIZE = 256 * 1024,
};

struct error *gzip_append(struct buffer *out, const struct buffer *data)
{
    z_stream stream = {.next_in = (const Bytef *)buffer_text(data)};
    int status = deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (status == Z_OK) {
        size_t left = data->length - stream.total_in;
        stream.avail_in = (uInt)MIN(left, CHUNK_SIZE);
        stream.next_out = (Bytef *)buffer_extend(out, CHUNK_SIZE);
        stream.avail_out = CHUNK_SIZE;
        status = deflate(&stream, left <= CHUNK_SIZE ? Z_FINISH : Z_NO_FLUSH);
        buffer_truncate(out, out->length - stream.avail_out);
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END ? NULL : error_new(STATUS_FAILED, "cannot compress: %s", zError(status));
}
