#include "runtime/private.h"

#include <sys/mman.h>

#include "runtime/sys.h"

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
    uint64_t total = total_charged += bytes;
    struct region_header *header = region_header();
    if (header && total > load_relaxed(&header->private_bytes))
        store_relaxed(&header->private_bytes, total);
}

void *private_alloc_sparse(size_t size, size_t resident)
{
    size += sizeof(struct prefix);
    long address = sys(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (sys_failed(address))
        return NULL;
    struct prefix *prefix = (struct prefix *)address;
    prefix->size = size;
    prefix->mark = (uintptr_t)prefix ^ PRIVATE_MARK;
    /* This also tells the mapping from the program's own, in smaps. */
    sys(madvise, address, size, MADV_DONTDUMP);
    private_charge(prefix + 1, resident);
    return prefix + 1;
}

void *private_alloc(size_t size)
{
    return private_alloc_sparse(size, round_up(size + PRIVATE_OVERHEAD, REGION_PAGE_SIZE));
}

void private_free(void *memory)
{
    if (!memory)
        return;
    struct prefix *prefix = (struct prefix *)memory - 1;
    total_charged -= prefix->charged;
    sys(munmap, prefix, prefix->size);
}

size_t private_size_at(const void *page)
{
    const struct prefix *prefix = page;
    return prefix->mark == ((uintptr_t)page ^ PRIVATE_MARK) ? prefix->size : 0;
}
