// Calls every allocator entry point from a function of its own, with a size of its own, and frees the block.
#include <malloc.h>
#include <new>

#include "scenario.h"

static const std::align_val_t wide{256};

#define CALLS(X)                                                                                                  \
    X(by_malloc, 1, malloc(101), free(p))                                                                         \
    X(by_calloc, 1, calloc(2, 51), free(p))                                                                       \
    X(by_realloc, 1, realloc(kept(nullptr), 103), free(p))                                                        \
    X(by_reallocarray, 1, reallocarray(nullptr, 4, 26), free(p))                                                  \
    X(by_posix_memalign, 256, (posix_memalign(&p, 256, 105), p), free(p))                                         \
    X(by_aligned_alloc, 256, aligned_alloc(256, 512), free(p))                                                    \
    X(by_memalign, 256, memalign(256, 107), free(p))                                                              \
    X(by_valloc, 4096, valloc(108), free(p))                                                                      \
    X(by_new, 1, operator new(110), operator delete(p))                                                           \
    X(by_new_array, 1, operator new[](111), operator delete[](p))                                                 \
    X(by_new_sized, 1, operator new(112), operator delete(p, 112))                                                \
    X(by_new_array_sized, 1, operator new[](113), operator delete[](p, 113))                                      \
    X(by_new_nothrow, 1, operator new(114, std::nothrow), operator delete(p, std::nothrow))                       \
    X(by_new_array_nothrow, 1, operator new[](115, std::nothrow), operator delete[](p, std::nothrow))             \
    X(by_new_aligned, 256, operator new(116, wide), operator delete(p, wide))                                     \
    X(by_new_array_aligned, 256, operator new[](117, wide), operator delete[](p, 117, wide))                      \
    X(by_new_aligned_nothrow, 256, operator new(118, wide, std::nothrow), operator delete(p, wide, std::nothrow)) \
    X(by_new_zero, 1, operator new(0), operator delete(p))

#define DEFINE(name, alignment, allocate, release)   \
    NOINLINE static void name()                      \
    {                                                \
        void *p = nullptr;                           \
        p = kept(allocate);                          \
        CHECK(p && (uintptr_t)p % (alignment) == 0); \
        release;                                     \
    }
CALLS(DEFINE)

static void each()
{
#define CALL(name, ...) name();
    for (int round = 0; round < 10; round++) {
        CALLS(CALL)
    }
}

// Not every allocator has this one, and a block from glibc's must not reach another's free.
NOINLINE static void by_pvalloc()
{
    free(kept(pvalloc(109)));
}

static int handler_calls;

NOINLINE static void in_handler()
{
    free(kept(malloc(33)));
    if (++handler_calls == 2)
        std::set_new_handler(nullptr);
}

NOINLINE static void afterwards()
{
    KEEP(new char[44]);
}

static void out_of_memory()
{
    volatile size_t impossible = SIZE_MAX / 4;
    std::set_new_handler(in_handler);
    try {
        KEEP(operator new(impossible));
    } catch (const std::bad_alloc &) {
        printf("caught after %d\n", handler_calls);
    }
    CHECK(!operator new(impossible, std::nothrow));
    afterwards();
}

#ifdef REPLACES_NEW
// The other forms are built on these two, and must still reach them.
void *operator new(size_t size)
{
    return (char *)malloc(size + 16) + 16;
}

void operator delete(void *block) noexcept
{
    free((char *)block - 16);
}
#endif

SCENARIOS(SCENARIO(each), SCENARIO(by_pvalloc), SCENARIO(out_of_memory))
