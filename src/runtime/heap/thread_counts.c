#include "runtime/heap/thread_counts.h"

#include <errno.h>

#include "runtime/api/public.h"
#include "runtime/control.h"
#include "runtime/heap/wrapped_allocator.h"
#include "runtime/image.h"

static _Atomic unsigned counting_threads;
static __thread unsigned depth;
static __thread struct sonde_counts own;

bool thread_counts_exist(void)
{
    return counting_threads != 0;
}

void thread_counts_note(bool is_free, size_t size)
{
    own.allocs += !is_free;
    own.allocated += size;
    own.frees += is_free;
}

void thread_counts_after_fork(void)
{
    counting_threads = depth != 0;
}

int sonde_counts_begin(struct sonde_counts *counts)
{
    if (!counts)
        return -EINVAL;
    image_ensure();
    if (!sonde_sees_malloc() && !wrapped_allocator_exists())
        return -ENODATA;
    if (depth++ == 0) {
        counting_threads++;
        control_update_observed();
    }
    *counts = own;
    return 0;
}

int sonde_counts_end(struct sonde_counts *counts)
{
    if (!counts || !depth)
        return -EINVAL;
    *counts = (struct sonde_counts){own.allocs - counts->allocs, own.allocated - counts->allocated,
                                    own.frees - counts->frees};
    if (--depth == 0) {
        counting_threads--;
        control_update_observed();
    }
    return 0;
}
