/* A collector adds one feature's data to a recording. It is a file collect_NAME.c that defines
 * `const struct collector collector_NAME`, and it has a place in the list in collectors.c.
 *
 * Its callbacks run on the recorder's main thread, which also reads symbols and writes the file, and so can be busy for
 * seconds. Work that the program waits for belongs on the service thread, which is described below.
 *
 * A transaction is always open, so a collector may write at any moment, and what it writes belongs to the next
 * checkpoint. The store remembers a write error, so collectors need not handle one. Times are CLOCK_MONOTONIC
 * nanoseconds until recorder_time() converts them for the store. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "record/settings.h"
#include "region/records.h"
#include "store/write_run.h"
#include "symbols/symbols.h"

struct error;
struct recorder;
struct image; /* one process image that is being recorded */

/* A copy of a region's record: `size` bytes are there, at most REGION_MAX_RECORD, and zeros follow them up to
 * REGION_PAGE_SIZE, so any record struct may be read and any text in it ends. Its fields are untrusted. */
struct collected_record {
    const struct region_record *record;
    uint32_t kind, size;
    uint32_t thread; /* the serial number of the page's writer */
};

/* A cell of the exact or the sampled heap whose counters have changed. A foreign cell counts the frees of blocks that
 * another lane allocated, and comes under the key of the allocation. */
struct collected_cell {
    region_ref ref;
    struct store_key key;
    enum region_cell_kind kind;
    bool foreign;
    unsigned allocator;                  /* an index into the header's `allocators.families` */
    unsigned size_class;                 /* below REGION_SIZE_CLASSES */
    const struct store_counters *change; /* since the cell was last saved */
    /* What the cell's detail has gained, or NULL if nothing. Only longest_chain is a value and not a gain. */
    const struct region_detail *detail;
};

/* Any callback but `start` may be NULL. Collectors are called in the order of the list in collectors.c. */
struct collector {
    /* Leave *state NULL to take no part in this recording. An error stops it before it begins. */
    struct error *(*start)(struct recorder *recorder, void **state);
    /* Returns what the image's callbacks get as `own`, or NULL to ignore the image. Without it, `own` is `state`. */
    void *(*image_begin)(void *state, struct image *image);
    /* Gets each record of kind REGION_RECORD_MEMORY or above once, page by page from the oldest page on.
     * Records are read about every 100 ms, and always before cells. */
    void (*record)(void *own, struct image *image, const struct collected_record *record);
    void (*cell)(void *own, struct image *image, const struct collected_cell *cell);
    /* The program has mapped this many more anonymous bytes, from the stack that ends at a node of the region. */
    void (*mapping)(void *own, struct image *image, region_ref node, uint64_t bytes);
    /* Gets the CPU time of one or more samples of a stack. All of a checkpoint's come before image_checkpoint. */
    void (*cpu)(void *own, struct image *image, struct store_key key, uint64_t time);
    /* A thread has ended at this time of the recording. */
    void (*thread_end)(void *own, struct image *image, uint32_t thread, int64_t time);
    /* Runs at each checkpoint, after records and cells. With `last` the image is ending, and its process
     * may be gone. */
    void (*image_checkpoint)(void *own, struct image *image, bool last);
    /* Free `own`. The region is still mapped. */
    void (*image_end)(void *own, struct image *image);
    /* Runs just before each commit. The last commit comes after every image has ended. */
    void (*checkpoint)(void *state, bool last);
    /* Free `state`. Nothing more is written. Also called if the recording never began. */
    void (*finish)(void *state);
};

/* ---- The recorder ---- */

const struct record_settings *recorder_settings(const struct recorder *recorder);
struct store_writer *recorder_store(struct recorder *recorder);
pid_t recorder_subject_pid(const struct recorder *recorder); /* of the launched program, or the first one attached to */
bool recorder_subject_is_outside(const struct recorder *recorder); /* it is launched without the runtime */
/* Returns how many page faults the kernel has charged to the launched processes that have been reaped. */
uint64_t recorder_reaped_faults(const struct recorder *recorder);
uint64_t recorder_now(void);
int64_t recorder_time(const struct recorder *recorder, uint64_t monotonic);

/* Asks for a checkpoint as soon as the loop is free. Any thread may call this one. */
void recorder_request_checkpoint(struct recorder *recorder);

/* A descriptor or a timer in the recorder's loop. A callback may cancel any watch, its own too. */
struct watch;
typedef void watch_callback(void *context);

/* Calls back while `fd` is readable or hung up. Cancel before closing it. NULL, with errno, on failure. */
struct watch *recorder_watch_fd(struct recorder *recorder, int fd, watch_callback *callback, void *context);
/* Calls back every `period`; ticks that were missed are dropped. */
struct watch *recorder_watch_timer(struct recorder *recorder, uint64_t period, watch_callback *callback, void *context);
void watch_set_period(struct watch *timer, uint64_t period); /* the next tick comes `period` from now */
void watch_cancel(struct watch *watch);                      /* accepts NULL */
/* As watch_set_period(), but a tick comes up to half a period early if the loop is awake then. Waking up costs more
 * than most ticks, and this way such timers fall into step with each other. */
void watch_set_rough_period(struct watch *timer, uint64_t period);

/* Whether the recording has gone on for some seconds. From then on, routine looks at the program come less often. */
bool recorder_is_settled(const struct recorder *recorder);
/* The period for a look that seldom finds anything to do. */
uint64_t recorder_routine_period(const struct recorder *recorder);

/* `image` is NULL for the whole recording. A repeat of the same image, kind and message adds to the first's count. */
__attribute__((format(printf, 4, 5))) void recorder_notice(struct recorder *recorder, const struct image *image,
                                                           const struct store_notice *notice, const char *format, ...);

/* ---- The service thread ----
 *
 * This thread runs a second loop, which never reads symbols or touches the store, and so always answers at once. Its
 * callbacks may use image_header(), image_chunk(), the functions on watches, and the collector's own data. They run
 * with the service lock held, and the main thread takes that lock, briefly, to touch what it shares with them. */

struct watch *service_watch_fd(struct recorder *recorder, int fd, watch_callback *callback, void *context);
struct watch *service_watch_timer(struct recorder *recorder, uint64_t period, watch_callback *callback, void *context);

struct loop;
struct loop *service_lock(struct recorder *recorder);
void loop_unlock(struct loop *loop);
DEFINE_CLEANUP(loop_unlock, struct loop *)

/* Holds the service lock until the end of the block. The lock is recursive. */
#define SERVICE_LOCK(recorder) \
    CLEANUP(loop_unlock) __attribute__((unused)) struct loop *locked_ = service_lock(recorder)

/* ---- Images ---- */

struct recorder *image_recorder(const struct image *image);
uint32_t image_id(const struct image *image);           /* in the table `process` */
pid_t image_pid(const struct image *image);             /* in the recorder's PID namespace */
const char *image_name(const struct image *image);      /* as the user knows it */
const char *image_file_name(const struct image *image); /* its executable's base name, after symbolic links */
uint64_t image_started(const struct image *image);      /* when its recording began */
/* Returns false once the process is known to have ended or exec'd. What /proc says is then not about this image. */
bool image_is_running(const struct image *image);
/* Returns the time at which the image said that it ended, or the present time if it has not said so. */
uint64_t image_ended(const struct image *image);

/* Returns NULL for a process without the runtime. The program can change it at any time, so read each field once. */
struct region_header *image_header(const struct image *image);
/* Returns the `size` bytes at `ref`, or NULL unless they lie within one mapped page. */
void *image_resolve(struct image *image, region_ref ref, size_t size);
/* Returns the chunk with this index in the header's list, or NULL if it has not come. It lasts as long as the image. */
void *image_chunk(struct image *image, uint32_t index, size_t *size);

/* Says that the CPU of an image without a region is sampled from outside. */
void image_set_cpu_source(struct image *image, const char *source, uint32_t hz);
/* Charges one CPU sample of this many nanoseconds, and tells the collectors. */
void image_add_cpu(struct image *image, struct store_key key, uint64_t time);
/* Keeps the time at which such a sample was taken. */
void image_time_sample(struct image *image, struct store_key key, uint64_t weight, uint64_t monotonic);
/* Says that an image without a region has exec'd. After this step of the loop, a new image takes its place. */
void image_note_exec(struct image *image);

/* These return a thread's id in the recording, and add the thread at first use. `tid` is in the recorder's PID
 * namespace. */
uint32_t image_thread(struct image *image, uint32_t serial);
uint32_t image_thread_by_tid(struct image *image, pid_t tid);
/* Returns the present name of a thread, for the caller to free, or NULL. */
char *image_thread_name(struct image *image, uint32_t serial);
/* Ends a thread of an image without a region, where the recorder cannot see that for itself. */
void image_thread_ended(struct image *image, pid_t tid, uint64_t time);

/* Returns a phase's id in the recording, which is 0 for serial 0. At first use the phase is added for the thread with
 * this id. It has no name until the collector of phases gives it one. */
uint32_t image_phase(struct image *image, uint32_t serial, uint32_t thread);

/* Returns the id in the recording of the set of labels at `ref`, or 0 if none is there. */
uint32_t image_labels(struct image *image, region_ref ref);

/* ---- Locations and stacks ---- Stacks are built from the root with store_stack(), and charged with store_add(). */

/* Returns the location of a run-time address in one of the region's module loads. Module 0 stands for code outside
 * every module, which is named from the JIT's perf map. */
uint32_t image_location(struct image *image, region_ref module, uint64_t address);
/* Likewise for the address at which a function starts. The location leaves out what was inlined there. */
uint32_t image_function_location(struct image *image, region_ref module, uint64_t address);
/* Returns the path of one of the region's module loads, or NULL. */
const char *image_module_path(struct image *image, region_ref module);
/* Names such an address now. The frames last as long as the recorder; there are none if it has no name. */
struct symbols_location image_symbols(struct image *image, region_ref module, uint64_t address);
/* Like image_location(), finding the latest of the region's module loads that holds the address. */
uint32_t image_location_at(struct image *image, uint64_t address);

/* Returns the latest of the region's module loads that holds a run-time address, and turns that into an ELF virtual
 * address. Returns NULL if there is none, or if it is the runtime. */
struct record_module *image_module_at(struct image *image, uint64_t *address);

/* A module load that the caller found for itself, as in /proc/PID/maps. */
struct module_load {
    const char *path; /* in the program's mount namespace */
    const uint8_t *build_id;
    size_t build_id_size; /* 0 if not known */
    uint64_t bias, start, end;
    uint32_t flags; /* enum region_module_flags */
};

/* Opens the file now, while the process lives. The module lasts as long as the recorder. */
struct record_module *image_module(struct image *image, const struct module_load *load);
/* The same for a process that has no image. */
struct record_module *recorder_module(struct recorder *recorder, pid_t pid, const struct module_load *load);
/* Gives the module's symbols, for a collector that needs a name at once. */
struct symbols_module *record_module_symbols(struct record_module *module);
/* `address` is an ELF virtual address: the run-time one less the bias. */
uint32_t recorder_location(struct recorder *recorder, struct record_module *module, uint64_t address);
/* Returns the location of a frame that is not code, such as "[incomplete]" or "[wait: lock]". */
uint32_t recorder_marker(struct recorder *recorder, const char *name);

/* The same for a marker that stands for a line of source. `file` may be NULL. */
uint32_t recorder_marker_at(struct recorder *recorder, const char *name, const char *file, uint32_t line);

/* Returns the stack that ends at a node of the region, or at an enum region_root. It is never 0. */
uint32_t image_stack(struct image *image, region_ref node);
/* Finds the key under which the cell at `ref` is saved. Returns false if no cell is there. */
bool image_cell_key(struct image *image, region_ref ref, struct store_key *key);
/* Calls back for each frame of that cell's stack, from the leaf, until the callback returns false. `frame` is NULL for
 * an address without a name. */
typedef bool frame_callback(void *context, const char *module_path, const struct symbols_frame *frame);
void image_cell_frames(struct image *image, region_ref ref, frame_callback *callback, void *context);
