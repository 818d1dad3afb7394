/* The addresses of a module that have been resolved, and their form in the cache. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"
#include "symbols/bytes.h"
#include "symbols/symbols.h"

struct memo_entry {
    uint64_t address;
    struct symbols_frame *frames;
    size_t count;
};

/* All zeros is empty. */
struct memo {
    VEC(struct memo_entry) entries;
    struct map by_address;
};

void memo_deinit(struct memo *memo);

/* An address that is absent gets no frames. */
bool memo_find(const struct memo *memo, uint64_t address, struct symbols_location *out);

/* Copies the frames, but not their strings. */
void memo_add(struct memo *memo, uint64_t address, const struct symbols_frame *frames, size_t count);

/* Forgets all but the first `count` addresses. */
void memo_truncate(struct memo *memo, size_t count);

void memo_encode(const struct memo *memo, struct buffer *out);

/* Adds nothing if the bytes are malformed. */
void memo_decode(struct memo *memo, struct bytes encoded, struct interner *strings);
