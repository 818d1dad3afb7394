#include "symbols/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <stdlib.h>
#include <zstd.h>

/* libdeflate is about three times as fast as zlib. That matters because most profiles need the C library's compressed
 * debug file. */
static bool inflate_zlib(struct bytes input, uint8_t *output, size_t size)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool done = decompressor && libdeflate_zlib_decompress(decompressor, input.data, input.size, output, size, NULL) ==
                                    LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return done;
}

bool inflate_into(uint64_t format, struct bytes input, uint8_t *output, size_t size)
{
    if (!input.size || !size)
        return false;
    if (format == INFLATE_ZLIB)
        return inflate_zlib(input, output, size);
    return format == INFLATE_ZSTD && ZSTD_decompress(output, size, input.data, input.size) == size;
}

uint8_t *inflate_xz(struct bytes input, size_t *size)
{
    for (uint64_t room = 16 * input.size; room && room <= INFLATE_LARGEST_OUTPUT; room *= 4) {
        uint8_t *output = malloc(room);
        if (!output)
            break;
        uint64_t memory_limit = INFLATE_LARGEST_OUTPUT;
        size_t used = 0;
        *size = 0;
        lzma_ret result =
            lzma_stream_buffer_decode(&memory_limit, 0, NULL, input.data, &used, input.size, output, size, room);
        if (result == LZMA_OK)
            return output;
        free(output);
        if (result != LZMA_BUF_ERROR)
            break;
    }
    return NULL;
}
