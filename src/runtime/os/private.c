#include "runtime/os/private.h"

#include <sys/mman.h>

#include "runtime/os/sys.h"

#define PRIVATE_MARK UINT64_C(0xd1ce5011de7ab1e5)

struct prefix {
    _Alignas(PRIVATE_OVERHEAD) size_t size;
    _Atomic size_t charged;
    uintptr_t mark;
};

static _Atomic uint64_t total_charged;

void private_charge(void *memory, size_t bytes)
{
    struct prefix *prefix = (struct prefix *)memory - 1;
    prefix->charged += bytes;
    uint64_t total = atomic_fetch_add(&total_charged, bytes) + bytes;
    struct region_header *header = region_header();
    if (header && total > load_relaxed(&header->private_bytes))
        store_relaxed(&header->private_bytes, total);
}

static long map(size_t size)
{
    return sys(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Tables are read at random, so huge pages spare them a TLB miss on nearly every access. */
static long map_huge(size_t size)
{
    long address = map(size + PRIVATE_HUGE_PAGE);
    if (sys_failed(address))
        return address;
    uintptr_t start = round_up((uintptr_t)address, PRIVATE_HUGE_PAGE), before = start - (uintptr_t)address;
    if (before)
        sys(munmap, address, before);
    sys(munmap, start + size, PRIVATE_HUGE_PAGE - before);
    sys(madvise, start, size, MADV_HUGEPAGE);
    return (long)start;
}

static void *adopt(long address, size_t size, size_t resident)
{
    if (sys_failed(address))
        return NULL;
    /* This also tells the mapping from the program's own, in smaps. */
    sys(madvise, address, size, MADV_DONTDUMP);
    struct prefix *prefix = (struct prefix *)address;
    prefix->size = size;
    prefix->mark = (uintptr_t)prefix ^ PRIVATE_MARK;
    private_charge(prefix + 1, resident);
    return prefix + 1;
}

void *private_alloc_sparse(size_t size, size_t resident)
{
    return adopt(map(size + PRIVATE_OVERHEAD), size + PRIVATE_OVERHEAD, resident);
}

void *private_alloc(size_t size)
{
    bool huge = size > PRIVATE_HUGE_PAGE / 2;
    size = round_up(size + PRIVATE_OVERHEAD, huge ? LARGEST_PAGE_SIZE : REGION_PAGE_SIZE);
    if (huge && size < PRIVATE_HUGE_PAGE)
        size = PRIVATE_HUGE_PAGE;
    return adopt(huge ? map_huge(size) : map(size), size, size);
}

void private_free(void *memory)
{
    if (!memory)
        return;
    struct prefix *prefix = (struct prefix *)memory - 1;
    total_charged -= prefix->charged;
    sys(munmap, prefix, prefix->size);
}

size_t private_size_at(uintptr_t page, const uintptr_t *words)
{
    return words[offsetof(struct prefix, mark) / sizeof *words] == (page ^ PRIVATE_MARK) ? words[0] : 0;
}
