/* An allocator to link into an executable. It never uses memory again. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    HEADER = 16
};

static _Alignas(HEADER) char memory[64 << 20];
static _Atomic size_t used;

static void *take(size_t size)
{
    size_t start = atomic_fetch_add(&used, (size + 2 * HEADER - 1) / HEADER * HEADER);
    if (size > sizeof memory || start + HEADER + size > sizeof memory)
        return NULL;
    memcpy(memory + start, &size, sizeof size);
    return memory + start + HEADER;
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void *realloc(void *old, size_t size)
{
    size_t old_size = 0;
    void *block = take(size);
    if (old && block) {
        memcpy(&old_size, (char *)old - HEADER, sizeof old_size);
        memcpy(block, old, old_size < size ? old_size : size);
    }
    return block;
}

void free(void *block)
{
    (void)block;
}
