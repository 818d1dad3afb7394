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

/* A heap cell, exact or sampled, whose counters have changed. Foreign cells come too, under the allocating key. */
struct collected_cell {
    region_ref ref;
    struct store_key key;
    enum region_cell_kind kind;
    bool foreign;
    unsigned size_class;                 /* below REGION_SIZE_CLASSES */
    const struct store_counters *change; /* since the cell was last saved */
    /* Likewise the change, but for longest_chain, which is the value itself. NULL if the cell has no detail. */
    const struct region_detail *detail;
};

/* Any callback but `start` may be NULL. Collectors are called in the order of the list in collectors.c. */
struct collector {
    /* Leave *state NULL to take no part in this recording. An error stops it before it begins. */
    struct error *(*start)(struct recorder *recorder, void **state);
    /* Returns what the image's callbacks get as `own`, or NULL to ignore the image. Without it, `own` is `state`. */
    void *(*image_begin)(void *state, struct image *image);
    /* Each record of kind REGION_RECORD_MEMORY or above, once, in each page's order and pages by their serial numbers.
     * Records are read about every 100 ms, and always before cells. */
    void (*record)(void *own, struct image *image, const struct collected_record *record);
    void (*cell)(void *own, struct image *image, const struct collected_cell *cell);
    /* The program has mapped this many more anonymous bytes, from the stack that ends at a node of the region. */
    void (*mapping)(void *own, struct image *image, region_ref node, uint64_t bytes);
    /* CPU time that was charged to a stack: one sample or several. All that is due comes before image_checkpoint. */
    void (*cpu)(void *own, struct image *image, struct store_key key, uint64_t time);
    /* A thread has ended at this time of the recording. */
    void (*thread_end)(void *own, struct image *image, uint32_t thread, int64_t time);
    /* At each checkpoint, after records and cells; and with `last` as the image ends, when its process may be gone. */
    void (*image_checkpoint)(void *own, struct image *image, bool last);
    /* Free `own`. The region is still mapped. */
    void (*image_end)(void *own, struct image *image);
    /* Just before each commit, the last one too, which follows the end of every image. */
    void (*checkpoint)(void *state, bool last);
    /* Free `state`. Nothing more is written. Also called if the recording never began. */
    void (*finish)(void *state);
};

/* ---- The recorder ---- */

const struct record_settings *recorder_settings(const struct recorder *recorder);
struct store_writer *recorder_store(struct recorder *recorder);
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
/* False once the process is known to have ended or to run another image: /proc no longer speaks of this one. */
bool image_is_running(const struct image *image);
/* When the image said that it ended; if it did not, now. */
uint64_t image_ended(const struct image *image);

/* NULL for a process without the runtime. The program can change any of it at any time: read each field once. */
struct region_header *image_header(const struct image *image);
/* `size` bytes at `ref`, or NULL unless they lie within one mapped page. */
void *image_resolve(struct image *image, region_ref ref, size_t size);
/* The chunk with this index in the header's list, or NULL if it has not arrived. It stays until the image ends. */
void *image_chunk(struct image *image, uint32_t index, size_t *size);

/* For an image without a region: says that its CPU is sampled from outside. */
void image_set_cpu_source(struct image *image, const char *source, uint32_t hz);
/* Charges one CPU sample of this many nanoseconds, and tells the collectors. */
void image_add_cpu(struct image *image, struct store_key key, uint64_t time);
/* For an image without a region: the process has exec'd. After this turn of the loop, a new image takes its place. */
void image_note_exec(struct image *image);

/* Ids in the table `thread`; a row is made at first use. `tid` is in the recorder's PID namespace. */
uint32_t image_thread(struct image *image, uint32_t serial);
uint32_t image_thread_by_tid(struct image *image, pid_t tid);
/* For an image without a region, whose threads' ends the recorder cannot see. */
void image_thread_ended(struct image *image, pid_t tid, uint64_t time);

/* The id in the table `phase`; 0 for serial 0. At first use a row is made for the thread with this id, with an empty
 * name and repetition 0, for the collector that knows better to update. */
uint32_t image_phase(struct image *image, uint32_t serial, uint32_t thread);

/* ---- Locations and stacks ---- Stacks are built from the root with store_stack(), and charged with store_add(). */

/* A run-time address in a module load of the region; module 0 is code outside any, named from the perf map. */
uint32_t image_location(struct image *image, region_ref module, uint64_t address);
/* Names such an address now. The frames last as long as the recorder; there are none if it has no name. */
struct symbols_location image_symbols(struct image *image, region_ref module, uint64_t address);
/* Like image_location(), finding the latest of the region's module loads that holds the address. */
uint32_t image_location_at(struct image *image, uint64_t address);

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
/* For a collector that needs a name at once. */
struct symbols_module *record_module_symbols(struct record_module *module);
/* `address` is an ELF virtual address: the run-time one less the bias. */
uint32_t recorder_location(struct recorder *recorder, struct record_module *module, uint64_t address);
/* A frame that is no code, such as "[incomplete]" or "[wait: lock]". */
uint32_t recorder_marker(struct recorder *recorder, const char *name);

/* The stack that ends at a node of the region, or that is an enum region_root alone. Never 0. */
uint32_t image_stack(struct image *image, region_ref node);
/* The key under which the cell at `ref` is saved; false if no cell is there. */
bool image_cell_key(struct image *image, region_ref ref, struct store_key *key);
/* Calls back for each frame of that cell's stack, from the leaf, until the callback returns false. `frame` is NULL for
 * an address without a name. */
typedef bool frame_callback(void *context, const char *module_path, const struct symbols_frame *frame);
void image_cell_frames(struct image *image, region_ref ref, frame_callback *callback, void *context);
