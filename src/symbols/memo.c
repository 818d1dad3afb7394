/* Encoded, a memo is a run of entries: an address, a count and that many frames, all numbers as varints. A string is 0
 * for NULL, 1 and its text where it first occurs, and later 2 plus its place among those. */
#include "symbols/memo.h"

enum {
    STRING_NULL,
    STRING_NEW,
    STRING_FIRST_KNOWN
};

void memo_deinit(struct memo *memo)
{
    VEC_FOREACH (entry, &memo->entries)
        free(entry->frames);
    vec_deinit(&memo->entries);
    map_deinit(&memo->by_address);
}

bool memo_find(const struct memo *memo, uint64_t address, struct symbols_location *out)
{
    const uint64_t *index = map_find(&memo->by_address, address);
    *out = (struct symbols_location){0};
    if (index)
        *out = (struct symbols_location){memo->entries.items[*index].frames, memo->entries.items[*index].count};
    return index != NULL;
}

void memo_add(struct memo *memo, uint64_t address, const struct symbols_frame *frames, size_t count)
{
    struct memo_entry entry = {.address = address, .count = count};
    if (count)
        entry.frames = memcpy(xreallocarray(NULL, count, sizeof *frames), frames, count * sizeof *frames);
    map_put(&memo->by_address, address, memo->entries.count);
    VEC_PUSH(&memo->entries, entry);
}

void memo_truncate(struct memo *memo, size_t count)
{
    while (memo->entries.count > count) {
        struct memo_entry entry = VEC_POP(&memo->entries);
        map_remove(&memo->by_address, entry.address);
        free(entry.frames);
    }
}

static void encode_string(struct buffer *out, struct map *known, const char *text)
{
    uint64_t code = STRING_NULL;
    if (!text || map_get(known, (uintptr_t)text, &code)) {
        buffer_put_varint(out, code);
        return;
    }
    map_put(known, (uintptr_t)text, STRING_FIRST_KNOWN + known->count);
    buffer_put_varint(out, STRING_NEW);
    buffer_append(out, text, strlen(text) + 1);
}

void memo_encode(const struct memo *memo, struct buffer *out)
{
    CLEANUP(map_deinit) struct map known = {0};
    VEC_FOREACH (entry, &memo->entries) {
        buffer_put_varint(out, entry->address);
        buffer_put_varint(out, entry->count);
        for (size_t i = 0; i < entry->count; i++) {
            const struct symbols_frame *frame = &entry->frames[i];
            encode_string(out, &known, frame->function.name);
            encode_string(out, &known, frame->function.linkage);
            encode_string(out, &known, frame->function.file);
            buffer_put_varint(out, frame->function.line);
            encode_string(out, &known, frame->file);
            buffer_put_varint(out, frame->line);
        }
    }
}

struct decoder {
    struct cursor cursor;
    struct interner *strings;
    VEC(const char *) known;
};

static const char *decode_string(struct decoder *decoder)
{
    uint64_t code = cursor_varint(&decoder->cursor);
    if (code == STRING_NULL)
        return NULL;
    if (code == STRING_NEW) {
        VEC_PUSH(&decoder->known, intern_text(decoder->strings, cursor_string(&decoder->cursor)));
        return VEC_LAST(&decoder->known);
    }
    if (code - STRING_FIRST_KNOWN < decoder->known.count)
        return decoder->known.items[code - STRING_FIRST_KNOWN];
    cursor_fail(&decoder->cursor);
    return NULL;
}

static void decode_frame(struct decoder *decoder, struct symbols_frame *frame)
{
    frame->function.name = decode_string(decoder);
    frame->function.linkage = decode_string(decoder);
    frame->function.file = decode_string(decoder);
    frame->function.line = (uint32_t)cursor_varint(&decoder->cursor);
    frame->file = decode_string(decoder);
    frame->line = (uint32_t)cursor_varint(&decoder->cursor);
    if (!frame->function.name)
        cursor_fail(&decoder->cursor);
}

void memo_decode(struct memo *memo, struct bytes encoded, struct interner *strings)
{
    struct decoder decoder = {.cursor = cursor_of(encoded), .strings = strings};
    CLEANUP(vec_deinit) VEC(struct symbols_frame) frames = {0};
    size_t before = memo->entries.count;
    while (decoder.cursor.left) {
        uint64_t address = cursor_varint(&decoder.cursor);
        frames.count = 0;
        for (uint64_t left = cursor_varint(&decoder.cursor); left && !decoder.cursor.failed; left--)
            decode_frame(&decoder, VEC_ADD(&frames));
        memo_add(memo, address, frames.items, frames.count);
    }
    if (decoder.cursor.failed)
        memo_truncate(memo, before);
    vec_deinit(&decoder.known);
}
