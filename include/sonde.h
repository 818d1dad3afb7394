/* Sonde's interface for programs that want to take part in their own profiling. Link with -lsonde.
 *
 * Every function may be called from any thread, leaves errno alone, and works whether or not the program is being
 * recorded. Those that return int give 0 or a negative errno value. Define SONDE_DISABLE to compile the calls away;
 * the program then needs no library. */
#ifndef SONDE_H
#define SONDE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef SONDE_DISABLE

/* ---- Phases ----
 *
 * A phase is a named stretch of one thread's work, such as a benchmark's measured loop. The calls, allocations and CPU
 * time inside it are kept apart, for each repetition. Phases do not nest. */

/* Opens a repetition of the phase `name` on the calling thread. The name is copied: 1 to 255 bytes. `iterations` is
 * what figures per iteration are divided by, or 0 if that is not known.
 *
 * -EINVAL: a bad name, or a number above INT64_MAX. -EALREADY: a phase is open; it stays open, and will fail.
 * -EBUSY: called from a signal handler that interrupted an allocation. -ENOMEM. */
int sonde_phase_begin(const char *name, uint64_t repetition, uint64_t iterations);

/* Closes the open repetition, and returns its verdict: 0 if it passed, and otherwise
 *
 * -ECANCELED: it was invalidated. -EALREADY: another phase was begun inside it. -EEXIST: this thread has used the name
 * and repetition before. -ENOBUFS: trace events were dropped. -ERANGE: the clock ran backwards. -ENODATA: it was
 * traced, but made no instrumented call.
 *
 * -EINVAL: no phase is open. -EBUSY: as for sonde_phase_begin(). */
int sonde_phase_end(void);

/* Fails the open repetition. The first reason is kept, cut to 255 bytes; it may be NULL. -EINVAL: no phase is open. */
int sonde_phase_invalidate(const char *reason);

/* Replaces the open repetition's count of iterations. -EINVAL: no phase is open, or the count is above INT64_MAX. */
int sonde_phase_set_iterations(uint64_t iterations);

/* `iterations`, or the cap that the user gave with --phase-limit if that is lower. */
uint64_t sonde_phase_limit(uint64_t iterations);

#else

#if defined(__GNUC__)
#define SONDE_STUB_ static __inline__ __attribute__((always_inline, no_instrument_function, unused))
#else
#define SONDE_STUB_ static inline
#endif

SONDE_STUB_ int sonde_phase_begin(const char *name, uint64_t repetition, uint64_t iterations)
{
    (void)name, (void)repetition, (void)iterations;
    return 0;
}

SONDE_STUB_ int sonde_phase_end(void)
{
    return 0;
}

SONDE_STUB_ int sonde_phase_invalidate(const char *reason)
{
    (void)reason;
    return 0;
}

SONDE_STUB_ int sonde_phase_set_iterations(uint64_t iterations)
{
    (void)iterations;
    return 0;
}

SONDE_STUB_ uint64_t sonde_phase_limit(uint64_t iterations)
{
    return iterations;
}

#undef SONDE_STUB_

#endif

#ifdef __cplusplus
}
#endif

#endif
