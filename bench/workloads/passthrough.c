/* The least that any preloaded allocator functions can cost: a jump to the next definition. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

static void *first_malloc(size_t size);
static void *first_realloc(void *old, size_t size);
static void first_free(void *block);

static void *(*next_malloc)(size_t) = first_malloc;
static void *(*next_realloc)(void *, size_t) = first_realloc;
static void (*next_free)(void *) = first_free;

static void *first_malloc(size_t size)
{
    next_malloc = dlsym(RTLD_NEXT, "malloc");
    return next_malloc(size);
}

static void *first_realloc(void *old, size_t size)
{
    next_realloc = dlsym(RTLD_NEXT, "realloc");
    return next_realloc(old, size);
}

static void first_free(void *block)
{
    next_free = dlsym(RTLD_NEXT, "free");
    next_free(block);
}

void *malloc(size_t size)
{
    return next_malloc(size);
}

void *realloc(void *old, size_t size)
{
    return next_realloc(old, size);
}

void free(void *block)
{
    next_free(block);
}
