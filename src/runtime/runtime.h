/* What every file of the runtime shares.
 *
 * The runtime leaves the program as it found it. It never calls the program's allocator, never changes errno, never
 * writes output, exits or aborts, and never waits without a bound. Unless a comment says otherwise, its functions may
 * run in a signal handler. Those that can fail return a negative errno, false or NULL. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "region/layout.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((noinline, cold))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define load_acquire(object) atomic_load_explicit(object, memory_order_acquire)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

/* For a counter that one thread writes: no locked instruction. */
#define add_relaxed(object, amount) store_relaxed(object, load_relaxed(object) + (amount))

/* For a 64-bit counter that only the calling thread writes. The compiler makes one instruction of a plain addition or
 * comparison, and up to three of an atomic one. */
typedef uint64_t own_word __attribute__((may_alias));
#define own_counter(object) (*(own_word *)(object))

#pragma GCC visibility push(hidden)

/* The largest page size of any supported kernel. */
#if defined(__aarch64__)
#define LARGEST_PAGE_SIZE 65536
#else
#define LARGEST_PAGE_SIZE 4096
#endif

/* The kernel zeroes this page in the child of any fork, even a raw one, so a child cannot count into its parent's
 * region: a NULL header means that the image has to be started. */
extern struct image_page {
    _Alignas(LARGEST_PAGE_SIZE) struct region_header *_Atomic header;
    _Atomic int starter;     /* the thread that is starting the image */
    _Atomic bool has_blocks; /* the heap has been on, so a freed block may be known */
} image_page;

/* Valid once the image has started, which is so wherever a struct thread is at hand. */
INLINE struct region_header *region_header(void)
{
    return load_relaxed(&image_page.header);
}

static inline void count_loss(enum region_loss loss)
{
    atomic_fetch_add_explicit(&region_header()->losses[loss], 1, memory_order_relaxed);
}

#pragma GCC visibility pop

/* The registers of a hook's caller, as they will be when the hook returns. */
struct caller {
    uintptr_t pc, sp, fp;
};

#define CALLER_PC ((uintptr_t)__builtin_return_address(0))
#define CALLER_SP ((uintptr_t)__builtin_dwarf_cfa())
#define CALLER_FP (*(uintptr_t *)__builtin_frame_address(0))

/* Gives the function a frame pointer, so that code which follows those can pass through it. */
#define KEEP_FRAME_POINTER() __asm__("" : : "r"(__builtin_frame_address(0)))

/* Two words that the processor loads, changes and stores as one. */
typedef uint64_t word_pair __attribute__((vector_size(16), may_alias));

struct address_range {
    uintptr_t start, size;
};

INLINE bool range_holds(struct address_range range, uintptr_t address)
{
    return address - range.start < range.size;
}

static inline size_t round_up(size_t value, size_t power_of_two)
{
    return (value + power_of_two - 1) & ~(power_of_two - 1);
}

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += GOLDEN_RATIO;
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}
