/* Calls an allocator by its own names. Build it with -DJEMALLOC, -DTCMALLOC or -DMIMALLOC, and with -DPREFIX="..." if
 * the allocator's names have one. With -DPLUGIN it is a library. With -DNOTES it reports the blocks of lose(). */
#include <dlfcn.h>
#include <sonde.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "leak_cases.h"
#include "scenario.h"

#ifndef PREFIX
#define PREFIX ""
#endif

/* Every argument and result is a word. */
#define CALL(name, ...)                                                                         \
    ({                                                                                          \
        extern void *function_##name(word, word, word, word, word, word) __asm__(PREFIX #name); \
        SIX(function_##name, __VA_ARGS__, 0, 0, 0, 0, 0);                                       \
    })
#define SIX(function, a, b, c, d, e, f, ...) function((word)(a), (word)(b), (word)(c), (word)(d), (word)(e), (word)(f))
typedef uintptr_t word;

/* This is for a function that only some versions of the allocator have. */
#define IF_PRESENT(name, otherwise, ...)                                                                          \
    ({                                                                                                            \
        extern void *weak_##name(word, word, word, word, word, word) __asm__(PREFIX #name) __attribute__((weak)); \
        weak_##name ? SIX(weak_##name, __VA_ARGS__, 0, 0, 0, 0, 0) : (otherwise);                                 \
    })

/* X(function, the bytes that it asks for in all, how it allocates, how it frees) */
#if defined(JEMALLOC)
#define ALLOCATE(size) CALL(mallocx, size, 0)
#define RELEASE(block) CALL(dallocx, block, 0)
#define USABLE(block) CALL(sallocx, block, 0)
#define CALLS(X)                                                                                        \
    X(by_mallocx, 101, CALL(mallocx, 101, 0), CALL(dallocx, p, 0))                                      \
    X(by_aligned_mallocx, 102, CALL(mallocx, 102, 8), CALL(sdallocx, p, 102, 8))                        \
    X(by_rallocx, 3 + 5000, CALL(rallocx, CALL(mallocx, 3, 0), 5000, 0), CALL(free, p))                 \
    X(by_xallocx, 100 + 112, (p = CALL(mallocx, 100, 0), CALL(xallocx, p, 101, 50, 0), p), RELEASE(p))  \
    X(by_failed_xallocx, 104, (p = CALL(mallocx, 104, 0), CALL(xallocx, p, 9000, 0, 0), p), RELEASE(p)) \
    X(by_malloc, 105, CALL(malloc, 105), CALL(sdallocx, p, 105, 0))                                     \
    X(by_calloc, 106, CALL(calloc, 2, 53), RELEASE(p))                                                  \
    X(by_realloc, 7 + 700, CALL(realloc, CALL(realloc, 0, 7), 700), CALL(free, p))                      \
    X(by_posix_memalign, 108, (CALL(posix_memalign, &p, 64, 108), p), RELEASE(p))
#elif defined(TCMALLOC)
#define ALLOCATE(size) CALL(tc_malloc, size)
#define RELEASE(block) CALL(tc_free, block)
#define USABLE(block) CALL(tc_malloc_size, block)
#define CALLS(X)                                                                            \
    X(by_malloc, 101, CALL(tc_malloc, 101), free(p))                                        \
    X(by_plain_malloc, 102, malloc(102), CALL(tc_free_sized, p, 102))                       \
    X(by_calloc, 104, CALL(tc_calloc, 2, 52), CALL(tc_cfree, p))                            \
    X(by_realloc, 7 + 700, CALL(tc_realloc, CALL(tc_realloc, 0, 7), 700), RELEASE(p))       \
    X(by_posix_memalign, 105, (CALL(tc_posix_memalign, &p, 64, 105), p), RELEASE(p))        \
    X(by_valloc, 106, CALL(tc_valloc, 106), RELEASE(p))                                     \
    X(by_new, 107, CALL(tc_new, 107), CALL(tc_delete_sized, p, 107))                        \
    X(by_new_nothrow, 108, CALL(tc_newarray_nothrow, 108, &p), CALL(tc_deletearray, p))     \
    X(by_new_aligned, 109, CALL(tc_new_aligned, 109, 256), CALL(tc_delete_aligned, p, 256)) \
    X(by_skipping_handler, 110, CALL(tc_malloc_skip_new_handler, 110), RELEASE(p))
#else
#define ALLOCATE(size) CALL(mi_malloc, size)
#define RELEASE(block) CALL(mi_free, block)
#define USABLE(block) CALL(mi_usable_size, block)
/* Since version 3.2, all threads share a heap, and each has a part of it that is called a theap. */
#define HEAP IF_PRESENT(mi_heap_main, IF_PRESENT(mi_heap_get_backing, NULL, 0), 0)
#define THEAP(heap) IF_PRESENT(mi_heap_theap, heap, heap)
#define SET_DEFAULT(theap) IF_PRESENT(mi_theap_set_default, IF_PRESENT(mi_heap_set_default, NULL, theap), theap)
#define CALLS(X)                                                                                                  \
    X(by_malloc, 101, CALL(mi_malloc, 101), free(p))                                                              \
    X(by_plain_malloc, 102, malloc(102), CALL(mi_free_size, p, 102))                                              \
    X(by_small, 103, CALL(mi_zalloc_small, 103), CALL(mi_cfree, p))                                               \
    X(by_mallocn, 104, CALL(mi_mallocn, 2, 52), RELEASE(p))                                                       \
    X(by_aligned, 105, CALL(mi_malloc_aligned, 105, 256), CALL(mi_free_aligned, p, 256))                          \
    X(by_offset, 106, CALL(mi_calloc_aligned_at, 2, 53, 256, 8), RELEASE(p))                                      \
    X(by_heap, 107, CALL(mi_heap_malloc, HEAP, 107), RELEASE(p))                                                  \
    X(by_realloc, 7 + 700, CALL(mi_rezalloc, CALL(mi_realloc, 0, 7), 700), RELEASE(p))                            \
    X(by_six_arguments, 8 + 800, CALL(mi_heap_recalloc_aligned_at, HEAP, ALLOCATE(8), 8, 100, 64, 8), RELEASE(p)) \
    X(by_reallocarr, 9 + 900, (p = ALLOCATE(9), CALL(mi_reallocarr, &p, 9, 100), p), RELEASE(p))                  \
    X(by_failed_realloc, 10, (p = ALLOCATE(10), CALL(mi_reallocn, p, SIZE_MAX / 2, 4), p), RELEASE(p))            \
    X(by_failed_reallocf, 11, (CALL(mi_reallocf, ALLOCATE(11), SIZE_MAX / 2), &p), (void)0)                       \
    X(by_strdup, 6, CALL(mi_strdup, "hello"), free(p))                                                            \
    X(by_strndup, 3, CALL(mi_heap_strndup, HEAP, "hello", 2), RELEASE(p))                                         \
    X(by_realpath, 2, CALL(mi_realpath, "/.", 0), RELEASE(p))                                                     \
    X(by_new, 112, CALL(mi_new_n, 2, 56), RELEASE(p))                                                             \
    X(by_theap, 114, IF_PRESENT(mi_theap_alloc_new_n, ALLOCATE(114), THEAP(HEAP), 2, 57), RELEASE(p))             \
    X(by_local_free, 115, ALLOCATE(115), IF_PRESENT(mi_free_small_local_nonnull, RELEASE(p), p))                  \
    X(by_new_aligned, 113, CALL(mi_new_aligned, 113, 256), RELEASE(p))

NOINLINE static void fill_heap(void *heap, int count)
{
    for (int i = 0; i < count; i++) {
        KEEP(CALL(mi_heap_malloc, heap, 40));
        KEEP(CALL(mi_heap_malloc_aligned, heap, 50, 128));
        KEEP(CALL(mi_heap_malloc_aligned_at, heap, 60, 128, 8));
        RELEASE(CALL(mi_heap_malloc, heap, 70));
    }
    KEEP(CALL(mi_heap_malloc, heap, 1 << 20));
}

/* The blocks of a heap that is deleted live on, and those of one that is destroyed do not. */
NOINLINE static void heaps(void)
{
    void *destroyed = CALL(mi_heap_new, 0), *deleted = CALL(mi_heap_new, 0);
    fill_heap(destroyed, 5000);
    void *before = SET_DEFAULT(THEAP(destroyed));
    KEEP(malloc(80));
    SET_DEFAULT(before);
    fill_heap(deleted, 1);
    CALL(mi_heap_destroy, destroyed);
    CALL(mi_heap_delete, deleted);
}
#endif

#define DEFINE(name, bytes, allocate, release) \
    NOINLINE static void name(void)            \
    {                                          \
        void *p = NULL;                        \
        p = kept(allocate);                    \
        CHECK(p);                              \
        release;                               \
    }
CALLS(DEFINE)

/* It prints the bytes that each function allocates. */
NOINLINE static void each(void)
{
#define RUN(name, bytes, ...)                  \
    for (int round = 0; round < 2000; round++) \
        name();                                \
    printf("%s %d\n", #name, 2000 * (bytes));
    CALLS(RUN)
}

#ifdef NOTES
static void *noted(void *block, size_t size)
{
    sonde_note_alloc(block, size);
    return block;
}
#else
#define noted(block, size) (block)
#endif
#define OBTAIN(size) noted(ALLOCATE(size), size)

static void *volatile global;

/* 2,000 blocks are lost, some of them large. The others are held by a global, from the slack of a block, and from a
 * mapping of the program's. */
NOINLINE void lose(void)
{
    setvbuf(stdout, NULL, _IONBF, 0); /* The pointer to a buffer's end would hold the block that follows the buffer. */
    for (int i = 0; i < 2000; i++)
        KEEP(OBTAIN(i % 100 ? 100 : 100000));
    void **holder = global = ALLOCATE(1030);
    void **mapping = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    holder[(word)USABLE(holder) / sizeof *holder - 1] = ALLOCATE(20);
    mapping[1] = OBTAIN(30);
    wipe_stack();
}

NOINLINE static void *churn(void *unused)
{
    for (int i = 0; i < 100000; i++)
        RELEASE(kept(ALLOCATE(64 + i % 64)));
    return unused;
}

static void threads(void)
{
    pthread_t all[] = {start_thread(churn, NULL), start_thread(churn, NULL), start_thread(churn, NULL)};
    join_threads(all, 3);
}

NOINLINE static void in_child(void *inherited)
{
    RELEASE(inherited);
    KEEP(ALLOCATE(77));
}

static void forks(void)
{
    void *inherited = ALLOCATE(10);
    pid_t child = fork();
    if (child == 0) {
        in_child(inherited);
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    RELEASE(inherited);
}

static void *allocate_by_own_name(size_t size)
{
    return ALLOCATE(size);
}

/* One call leads to both allocators, and each is asked about its own blocks when they are scanned. */
NOINLINE static void two_allocators(void)
{
    static void *(*volatile const both[])(size_t) = {malloc, allocate_by_own_name};
    static void *held[2000];
    for (size_t i = 0; i < 2000; i++)
        KEEP(memset(held[i] = both[i % 2](i % 2 ? 30000 : 10000), 1, i % 2 ? 30000 : 10000));
    KEEP(held);
}

#ifdef PLUGIN
__attribute__((constructor)) NOINLINE static void in_constructor(void)
{
    RELEASE(kept(ALLOCATE(55)));
}
#elif defined(MIMALLOC)
SCENARIOS(SCENARIO(each), SCENARIO(lose), SCENARIO(threads), SCENARIO(forks), SCENARIO(heaps))
#else
SCENARIOS(SCENARIO(each), SCENARIO(lose), SCENARIO(threads), SCENARIO(forks), SCENARIO(two_allocators))
#endif
