/* Leaks 64 MB in 1,000 blocks, touching all of them, through an allocator other than malloc. A macro chooses which.
 * Arguments give another count and size. With SIZED_FREE the blocks come from malloc, and jemalloc frees them. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(JEMALLOC)
void *mallocx(size_t size, int flags);
#define allocate(size) mallocx(size, 0)
#elif defined(LOOKED_UP)
#define allocate(size) ((void *(*)(size_t, int))dlsym(RTLD_DEFAULT, "mallocx"))(size, 0)
#elif defined(SIZED_FREE)
void sdallocx(void *block, size_t size, int flags);
#define allocate malloc
#elif defined(MIMALLOC)
void *mi_malloc(size_t size);
#define allocate mi_malloc
#elif defined(PRIVATE_MIMALLOC)
#define allocate(size) ((void *(*)(size_t))dlsym(dlopen(PRIVATE_MIMALLOC, RTLD_NOW), "mi_malloc"))(size)
#elif defined(TCMALLOC)
void *tc_malloc(size_t size);
#define allocate tc_malloc
#elif defined(SBRK)
#define allocate(size) sbrk((intptr_t)(size))
#elif defined(STATIC_ARENA)
static void *allocate(size_t size)
{
    static char arena[64 << 20];
    static size_t used;
    return arena + (used += size) - size;
}
#else
static void *allocate(size_t size)
{
    static char *rest;
    if (!rest)
#if defined(RAW_ARENA)
        rest = (char *)syscall(SYS_mmap, NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#else
        rest = mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#endif
    return (rest += size) - size;
}
#endif

void *volatile sink;

int main(int argc, char **argv)
{
    int count = argc > 2 ? atoi(argv[1]) : 1000;
    size_t size = argc > 2 ? (size_t)atoi(argv[2]) : 64000;
    sink = malloc(1);
    free(sink);
    void *blocks[count];
    for (int i = 0; i < count; i++)
        sink = blocks[i] = memset(allocate(size), 1, size);
    for (int i = 0; i < count; i++) {
#if defined(SIZED_FREE)
        sdallocx(blocks[i], size, 0);
#endif
        *(void *volatile *)&blocks[i] = NULL;
    }
    sink = NULL;
}
