/* Sonde's interface for programs that want to take part in their own profiling. Link with -lsonde.
 *
 * Every function may be called from any thread, leaves errno alone, and works whether or not the program is being
 * recorded. Unless its comment says otherwise, it returns 0 or a negative errno value. Any may give -EBUSY in a signal
 * handler that interrupted an allocation or another of these calls, and -ENOTSUP in a process that `sonde run` was told
 * to leave out. Define SONDE_DISABLE to compile the calls away; the program then needs no library. */
#ifndef SONDE_H
#define SONDE_H

#include <stddef.h>
#include <stdint.h>
#ifdef SONDE_DISABLE
#include <string.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* For sonde_heap_start(). */
#define SONDE_HEAP_EXACT 1

/* For sonde_dump_leaks(). */
#define SONDE_DUMP_LIVE 1u /* list every live block, without a scan */
#define SONDE_DUMP_JSON 2u /* write what `sonde leaks --json` does, instead of text */

/* For sonde_snapshot_take(). */
#define SONDE_SNAPSHOT_QUICK 1u /* leave out the ledger, which takes some milliseconds */

/* A program that loads the library with dlopen() puts this before the library's absolute path. The library then
 * redirects the program's calls to malloc and pthread_create, which it would otherwise not see. */
#define SONDE_BINDING_PREFIX "//."

/* Figures are bytes unless their names say otherwise, and -1 where they are not known. */
struct sonde_snapshot {
    size_t size; /* set this to sizeof(struct sonde_snapshot): later versions may add members at the end */

    /* The counters, since the process began or sonde_reset() was called. */
    int64_t elapsed_ns;
    int64_t cpu_hz; /* now; 0 is off */
    int64_t cpu_samples, cpu_ns;
    int64_t heap_interval;            /* now; 0 is off */
    int64_t allocs, allocated, frees; /* exact even if the heap is sampled */
    int64_t live, live_blocks, peak;
    int64_t is_estimate; /* 1 if those three rest on samples */
    int64_t mapped;      /* the program's own anonymous mappings */

    /* The ledger, as `sonde memory` shows it. */
    int64_t rss, highest_rss, swap;
    /* These add up to rss. Where the first three cannot be told apart, they are in rss_heap_unsplit. */
    int64_t rss_live_heap, rss_allocator_overhead, rss_allocator_free, rss_heap_unsplit;
    int64_t rss_mappings, rss_stacks, rss_static_data, rss_files, rss_shared, rss_sonde, rss_unexplained;
    int64_t cgroup_usage, cgroup_working_set, cgroup_limit;
};

/* What one thread did. A realloc is a free and an allocation. */
struct sonde_counts {
    uint64_t allocs, allocated, frees;
};

/* Stands for a set of labels, in any thread of the process and of its later forks. 0 is the empty set. */
typedef uint32_t sonde_labels;

typedef void *sonde_allocator_function(void *context);
typedef void sonde_alloc_callback(void *context, void *block, size_t size);
typedef void sonde_free_callback(void *context, void *block);

#ifndef SONDE_DISABLE

/* ---- Switches ----
 *
 * They apply to every thread, and to the children of later forks. To start what is on changes its rate; to stop what is
 * off does nothing. What has been counted stays until sonde_reset(). */

/* Samples each thread's CPU time at up to 10,000 Hz; 0 is the default, 250. -EINVAL: the rate is too high. */
int sonde_cpu_start(unsigned hz);
int sonde_cpu_stop(void);

/* The rate, or 0 if sampling is off. */
unsigned sonde_cpu_rate(void);

/* Counts every allocation with SONDE_HEAP_EXACT, or samples one for each `mean_bytes` allocated; 0 is the default,
 * 512 KiB. -EINVAL: it is above 1 TiB. */
int sonde_heap_start(size_t mean_bytes);

/* Blocks that were counted are still followed until they are freed. */
int sonde_heap_stop(void);

/* SONDE_HEAP_EXACT, the mean bytes between samples, or 0 if the heap is off. */
size_t sonde_heap_interval(void);

/* Switches the leak scan at exit on or off. On also makes the heap exact. The result goes to the recording if there is
 * one; otherwise lost blocks are listed on stderr. */
int sonde_leaks_at_exit(int enabled);

/* 1 or 0. */
int sonde_leaks_at_exit_enabled(void);

/* Forgets all counts and blocks, and goes on with the same switches. A recorder keeps what it has, and sees a new
 * process image begin. -EBUSY: a thread has been stuck inside the allocator for seconds. */
int sonde_reset(void);

/* ---- Dumps ----
 *
 * These run the `sonde` command and wait for it, unseen by the program's SIGCHLD handler and wait calls. Other threads
 * go on meanwhile. The file is replaced in one step. Besides the errors of writing a file:
 *
 * -EINVAL: a bad argument. -ENOEXEC: `sonde` cannot be found or run. -ENODATA: what is asked for was never switched on.
 * -EPERM: the program is setuid, or another user records it. -ECONNREFUSED: its recorder has died, and took the counts
 * along; sonde_reset() starts afresh. -EIO: any other failure. */

/* Writes a profile of this process. `format` and `metric` are named as for `sonde export`; the format "sonde" writes a
 * recording. With a NULL format the path's extension decides, and without a known one it is "folded". A NULL metric is
 * "cpu" if that was sampled, and otherwise "peak". */
int sonde_dump(const char *path, const char *format, const char *metric);

/* The same, but writes at the position of an open descriptor, which may be a pipe or a socket. A NULL format is
 * "folded". -EBADF: it is not open for writing. */
int sonde_dump_fd(int fd, const char *format, const char *metric);

/* Lists the blocks that are lost now, with their stacks, and returns their number. A NULL path is stderr. The scan
 * stops the other threads, and may make a system call of theirs fail with EINTR; SONDE_DUMP_LIVE does neither.
 *
 * -ENOTSUP: a scan needs the heap to have been exact since the process began, as with SONDE_HEAP=exact. */
int64_t sonde_dump_leaks(const char *path, unsigned flags);

/* Fills in `snapshot`, whose size must be set. The ledger comes from the `sonde` command: if that fails, the rest is
 * filled in all the same, and the error is that of a dump. */
int sonde_snapshot_take(struct sonde_snapshot *snapshot, unsigned flags);

/* Writes a snapshot as one JSON object. Like snprintf(), it returns the length that the whole text has, and ends what
 * fits with NUL. 2,048 bytes are enough for the members above. -EINVAL. */
int sonde_snapshot_json(const struct sonde_snapshot *snapshot, char *buffer, size_t size);

/* ---- Pools, arenas and built-in allocators ----
 *
 * A noted block is counted like one from malloc, for the caller's stack. Nothing is counted twice: a block from malloc
 * counts as freed once a part of it is noted, and a note of the whole of one changes nothing. Noted blocks must not
 * overlap. With the heap off, a note costs a call and a branch. A NULL block is ignored. */

/* Call it once the pool has the block, and before handing it out. */
int sonde_note_alloc(const void *block, size_t size);

/* Call it before the block can be handed out again. A block that was never noted is ignored. */
int sonde_note_free(const void *block);

/* The same for every noted block that starts in this range: for an arena that drops its blocks all at once. */
int sonde_note_free_range(const void *start, size_t size);

/* For an allocator that stands in for malloc. Calls `function` and returns its result. The function allocates `size`
 * bytes if `old` is NULL, frees `old` if `size` is 0, and otherwise resizes `old`; it returns the new block, or NULL if
 * it fails. That is counted like a call to malloc, free or realloc, and callbacks hear of it. Whatever the function
 * asks of other allocators is not counted, so no block counts twice. It must return, and not throw or jump. */
void *sonde_allocator_call(sonde_allocator_function *function, void *context, void *old, size_t size);

/* Returns the address of a flag, which never moves. While the flag is 0, sonde_allocator_call() may be left out. */
const volatile unsigned char *sonde_allocator_flag(void);

/* 1 if the program's calls to malloc reach Sonde, or 0. */
int sonde_sees_malloc(void);

/* ---- The calling thread's allocations ----
 *
 * Pairs of these calls may nest. They count exactly, whether or not the heap is on, and leave out other threads and
 * noted blocks. While any thread is between them, every thread's allocations take some nanoseconds longer. */

/* -ENODATA: the program's allocator is not seen. */
int sonde_counts_begin(struct sonde_counts *counts);

/* Takes what sonde_counts_begin() filled in, and turns it into the counts since then. -EINVAL: none was begun. */
int sonde_counts_end(struct sonde_counts *counts);

/* ---- Labels ----
 *
 * A thread's labels go with its CPU samples, allocations and waits, and a block keeps those of its allocation. A new
 * thread has none. Switching to a set that has been used before takes no lock and no memory.
 *
 * A process can have 12 keys, 1,000 values of each, and 10,000 combinations. Later values count as "[other]". */

/* Labels the calling thread's work from now on. A NULL or empty value removes the key. Both texts are copied, and the
 * value is cut to 255 bytes. -EINVAL: the key is empty, over 63 bytes or has an '='. -ENOSPC: it is one too many. */
int sonde_label_set(const char *key, const char *value);

/* The same, for texts that do not end with NUL. */
int sonde_label_set_bytes(const char *key, size_t key_length, const char *value, size_t value_length);

/* Returns the calling thread's set. It needs no releasing. */
sonde_labels sonde_labels_save(void);

/* Replaces all of the calling thread's labels. -EINVAL: there is no such set. */
int sonde_labels_restore(sonde_labels labels);

/* ---- Callbacks ----
 *
 * They hear of every call to malloc, free, new, delete and their kin, on the thread that makes it, whether or not the
 * heap is on: after an allocation, and before a free. A realloc that succeeds is a free and then an allocation, and its
 * old block must not be read. A callback may allocate and call Sonde; no callback hears of what it does. It must
 * return, and not throw or jump. */

/* Either callback may be NULL. -EINVAL: both are. -EEXIST: these three are there already. -ENOSPC: 8 sets are. */
int sonde_callbacks_add(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context);

/* Once it has returned 0, no other thread is in these callbacks, so the context may be freed. -ENOENT: they were not
 * added. -ETIMEDOUT: they are removed, but a thread has been inside one for seconds. */
int sonde_callbacks_remove(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context);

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

SONDE_STUB_ int sonde_cpu_start(unsigned hz)
{
    (void)hz;
    return 0;
}

SONDE_STUB_ int sonde_cpu_stop(void)
{
    return 0;
}

SONDE_STUB_ unsigned sonde_cpu_rate(void)
{
    return 0;
}

SONDE_STUB_ int sonde_heap_start(size_t mean_bytes)
{
    (void)mean_bytes;
    return 0;
}

SONDE_STUB_ int sonde_heap_stop(void)
{
    return 0;
}

SONDE_STUB_ size_t sonde_heap_interval(void)
{
    return 0;
}

SONDE_STUB_ int sonde_leaks_at_exit(int enabled)
{
    (void)enabled;
    return 0;
}

SONDE_STUB_ int sonde_leaks_at_exit_enabled(void)
{
    return 0;
}

SONDE_STUB_ int sonde_reset(void)
{
    return 0;
}

SONDE_STUB_ int sonde_dump(const char *path, const char *format, const char *metric)
{
    (void)path, (void)format, (void)metric;
    return 0;
}

SONDE_STUB_ int sonde_dump_fd(int fd, const char *format, const char *metric)
{
    (void)fd, (void)format, (void)metric;
    return 0;
}

SONDE_STUB_ int64_t sonde_dump_leaks(const char *path, unsigned flags)
{
    (void)path, (void)flags;
    return 0;
}

SONDE_STUB_ int sonde_snapshot_take(struct sonde_snapshot *snapshot, unsigned flags)
{
    (void)flags;
    if (snapshot) {
        memset(snapshot, -1, sizeof *snapshot);
        snapshot->size = sizeof *snapshot;
    }
    return 0;
}

SONDE_STUB_ int sonde_snapshot_json(const struct sonde_snapshot *snapshot, char *buffer, size_t size)
{
    (void)snapshot;
    if (size)
        buffer[0] = '\0';
    return 0;
}

SONDE_STUB_ int sonde_note_alloc(const void *block, size_t size)
{
    (void)block, (void)size;
    return 0;
}

SONDE_STUB_ int sonde_note_free(const void *block)
{
    (void)block;
    return 0;
}

SONDE_STUB_ int sonde_note_free_range(const void *start, size_t size)
{
    (void)start, (void)size;
    return 0;
}

SONDE_STUB_ void *sonde_allocator_call(sonde_allocator_function *function, void *context, void *old, size_t size)
{
    (void)old, (void)size;
    return function(context);
}

SONDE_STUB_ const volatile unsigned char *sonde_allocator_flag(void)
{
    return (const unsigned char *)"";
}

SONDE_STUB_ int sonde_sees_malloc(void)
{
    return 0;
}

SONDE_STUB_ int sonde_counts_begin(struct sonde_counts *counts)
{
    if (counts)
        memset(counts, 0, sizeof *counts);
    return 0;
}

SONDE_STUB_ int sonde_counts_end(struct sonde_counts *counts)
{
    (void)counts;
    return 0;
}

SONDE_STUB_ int sonde_label_set(const char *key, const char *value)
{
    (void)key, (void)value;
    return 0;
}

SONDE_STUB_ int sonde_label_set_bytes(const char *key, size_t key_length, const char *value, size_t value_length)
{
    (void)key, (void)key_length, (void)value, (void)value_length;
    return 0;
}

SONDE_STUB_ sonde_labels sonde_labels_save(void)
{
    return 0;
}

SONDE_STUB_ int sonde_labels_restore(sonde_labels labels)
{
    (void)labels;
    return 0;
}

SONDE_STUB_ int sonde_callbacks_add(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context)
{
    (void)on_alloc, (void)on_free, (void)context;
    return 0;
}

SONDE_STUB_ int sonde_callbacks_remove(sonde_alloc_callback *on_alloc, sonde_free_callback *on_free, void *context)
{
    (void)on_alloc, (void)on_free, (void)context;
    return 0;
}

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
