/* The region: the shared memory in which one process image counts, and from which a reader makes a recording.
 *
 * A region is a list of chunks that together form one array of 4 KiB pages. Page 0 is the header; every other page
 * begins with a struct region_page that gives its kind, so a reader finds everything by scanning page headers. The
 * program writes and the reader only reads, except for the fields marked "reader". The program may die at any
 * instruction, so each object is filled first and published last, by a release store. A reader must trust none of it.
 *
 * Times are CLOCK_MONOTONIC nanoseconds. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "region/block_table.h"
#include "region/lease.h"
#include "region/locks.h"
#include "region/memory.h"
#include "region/settings.h"

#define REGION_MAGIC UINT64_C(0x6e676572646e6f73) /* "sondregn" */
/* Raise the revision with every change of layout or meaning. The sizes keep apart builds where that was forgotten. */
#define REGION_REVISION 1U
#define REGION_SHAPE                                                                                                  \
    (offsetof(struct region_header, lease) + 31 * sizeof(struct region_header) + 961 * sizeof(struct region_thread) + \
     29791 * sizeof(struct region_cell))
#define REGION_VERSION (REGION_REVISION << 24 | (uint32_t)(REGION_SHAPE % (1U << 24)))

enum {
    REGION_PAGE_SIZE = 4096,
    REGION_SEGMENT_PAGES = 64, /* every chunk is a whole number of these segments; the first is exactly one */
    REGION_SEGMENT_SIZE = REGION_SEGMENT_PAGES * REGION_PAGE_SIZE,
    REGION_MAX_CHUNK_PAGES = 16384,
    REGION_MAX_PAGES = 1 << 20,
    REGION_MAX_CHUNKS = 200,
    REGION_REF_UNIT = 16,
    REGION_REFS_PER_PAGE = REGION_PAGE_SIZE / REGION_REF_UNIT,
    REGION_MAX_DEPTH = 512, /* frames kept of one stack, counted from the leaf */
};

/* An object's offset in the array of pages, in units of REGION_REF_UNIT. 0 is "none". */
typedef uint32_t region_ref;

/* ---- The header ---- */

#define REGION_RAW_CHUNK UINT32_MAX

struct region_chunk {
    uint32_t first_page; /* REGION_RAW_CHUNK: plain bytes outside the array of pages, such as trace rings */
    uint32_t pages;
    int32_t shmid; /* a SysV segment, already marked for removal; -1 for a memfd that was sent to the recorder */
};

enum region_origin {
    REGION_ORIGIN_EXEC,
    REGION_ORIGIN_FORK,
    REGION_ORIGIN_RESET, /* the same process dropped its previous region */
};

enum region_state {
    REGION_RUNNING,
    REGION_EXECING,    /* inside exec(); back to running if that fails */
    REGION_EXITED,     /* exit() or _exit() was called, with exit_code. Counting goes on until the process is gone. */
    REGION_SUPERSEDED, /* a region of origin RESET replaces this one */
};

enum region_loss {
    REGION_LOST_HEAP_EVENTS, /* no memory to count them, a table stayed locked, or a handler allocated inside a hook */
    REGION_LOST_CPU_SAMPLES, /* no memory to count them */
    REGION_LOST_RECORDS,     /* likewise */
    REGION_UNMATCHED_FREES,  /* of blocks never seen; counted only if the heap was exact from the image's exec */
    REGION_MISSED_FREES, /* an address was allocated again with no free seen between; the old block counts as freed */
    REGION_UNSAMPLED_THREADS, /* timer_create failed */
    REGION_PERF_REFUSED,      /* threads that fell back from perf events to the timer, at the kernel's tick */
    REGION_LOST_CALLS,        /* traced calls of a thread that had no ring */
    REGION_UNSEEN_LIBRARIES,  /* libraries opened in such a way that their calls do not reach the hooks */
    REGION_LOST_LABELS,       /* labels that were refused: a bad key, one key too many, or no memory */
    REGION_LOSS_KINDS = 16,
};

/* The gate is the one word that every hook reads. */
enum region_gate {
    REGION_GATE_DORMANT = 0,  /* nothing is on */
    REGION_GATE_WATCHING = 1, /* no allocation is counted, but frees of known blocks and library unloads are */
    REGION_GATE_SAMPLED = 2,
    REGION_GATE_EXACT = 3,
    REGION_GATE_MODE = 3,
    REGION_GATE_ATTENTION = 4, /* set by anyone who changed `wanted` or posted a request; cleared by the runtime */
    REGION_GATE_OBSERVED = 8,  /* the program has callbacks, pools or a sanitizer, which only the slow paths serve */
    REGION_GATE_FLAGS = REGION_GATE_ATTENTION | REGION_GATE_OBSERVED,
    REGION_GATE_STEP = 16, /* added when threads must drop what they cache */
};

struct region_header {
    uint64_t magic; /* stored last */
    uint32_t version;
    uint32_t origin;          /* enum region_origin */
    uint64_t image_id;        /* random */
    uint64_t parent_image_id; /* of a fork or a reset; else 0 */
    int32_t pid, parent_pid;  /* in the program's own PID namespace */
    uint64_t started;
    uint64_t cpu_at_start; /* the process's CPU clock; not zero after an exec */
    uint32_t allocator;    /* the enum region_allocator behind malloc() */
    uint32_t tick_hz;      /* the kernel's tick: the highest rate that a timer gives */

    /* Read by every hook, and rarely written. */
    _Alignas(64) _Atomic uint32_t gate;
    _Atomic uint32_t epoch; /* reader: add one before each checkpoint; see struct region_page.dirty */

    /* The peak: see struct region_cell. */
    _Alignas(64) _Atomic int64_t published; /* live bytes, less what threads have not published yet */
    _Atomic int64_t high;                   /* the most that was live; it only grows, and so names each new peak */
    _Atomic uint64_t high_time;
    _Atomic uint32_t peak_contended;
    _Atomic int64_t peak_margin; /* the true peak is at most this much above `high`; 0 while one thread allocates */

    _Alignas(64) _Atomic uint32_t state; /* enum region_state */
    int32_t exit_code;
    uint64_t ended, cpu_at_end;     /* valid unless the state is RUNNING */
    _Atomic uint64_t private_bytes; /* the most that the runtime's tables outside the region have held */
    _Atomic uint64_t command_cpu;   /* the CPU time of the `sonde` commands that the runtime has run as children */
    _Atomic uint64_t losses[REGION_LOSS_KINDS];
    _Atomic uint64_t times_lost_until; /* the time of the latest CPU sample that left the log unread */

    /* The mailbox. To switch something, write `wanted`, add one to wanted_serial, then set REGION_GATE_ATTENTION.
     * The runtime applies it at the next allocation, or within 100 ms of CPU time. */
    struct region_settings wanted, applied;
    _Atomic uint32_t wanted_serial, applied_serial;
    _Atomic uint32_t reset_wanted; /* likewise: drop this region and all tables, and go on with `wanted` in a new one */
    _Atomic uint64_t control_socket; /* reader: that of the recorder which frees this region's pages; 0 if none has */
    uint32_t most_cpu_hz;            /* the highest that was ever applied; 0 if none */
    uint32_t used_perf;
    uint32_t heap_late;          /* allocations were missed before the heap was switched on, or while it was off */
    uint16_t cpu_was_off;        /* CPU sampling has been off at some time */
    uint16_t follows_allocator;  /* it is BUILT_IN only in that the runtime was loaded after it, as by dlopen */
    uint64_t most_heap_interval; /* the highest that was ever applied; 0 if none */
    struct region_allocators allocators;
    struct region_memory memory;
    struct region_lease lease;
    struct region_locks locks;
    struct region_block_table block_table;
    _Atomic uint32_t heartbeat;       /* reader: changes several times a second while the recorder is at work */
    _Atomic region_ref thread_labels; /* the first struct region_thread_labels */
    uint32_t has_wrapped_allocator;   /* the program reports an allocator's blocks with sonde_allocator_call() */

    /* Pages that may be used again: index | tag << 32, linked through region_page.next_free. The reader pushes and
     * the runtime pops, each by a compare-and-swap that adds one to the tag. */
    _Alignas(64) _Atomic uint64_t free_pages;
    _Atomic uint32_t pages_used;  /* no page at or above this index has been touched */
    _Atomic uint32_t chunk_count; /* a memfd chunk is sent before it is counted here */
    struct region_chunk chunks[REGION_MAX_CHUNKS];
};
_Static_assert(sizeof(struct region_header) <= REGION_PAGE_SIZE, "the header is one page");

/* A program that brings an allocator of its own leaves little to glibc's. */
static inline enum region_allocator region_main_allocator(const struct region_header *header)
{
    uint32_t behind_malloc = header->allocator;
    uint32_t brought =
        header->allocators.in_use & ((1U << REGION_ALLOCATOR_OTHER) - 1) & ~(1U << REGION_ALLOCATOR_GLIBC);
    return behind_malloc == REGION_ALLOCATOR_GLIBC && brought ? (uint32_t)__builtin_ctz(brought) : behind_malloc;
}

enum {
    REGION_MOST_DRIFT = 48 * 1024 /* the most live bytes that one thread keeps out of `published` */
};

/* ---- Pages ---- */

enum region_page_kind {
    REGION_PAGE_FREE,    /* or not published yet */
    REGION_PAGE_THREAD,  /* struct region_thread_page */
    REGION_PAGE_NODES,   /* struct region_node_page */
    REGION_PAGE_CELLS,   /* struct region_cell_page */
    REGION_PAGE_DETAILS, /* struct region_detail_page */
    REGION_PAGE_KEPT,    /* records that every reader needs: never freed */
    REGION_PAGE_EVENTS,  /* records that are read once */
    REGION_PAGE_SAMPLES, /* struct region_sample_page, in region/samples.h */
};

/* Nodes, cells and details belong to a lane, which only one thread writes at a time. A lane retires when it has grown
 * large. When its thread ends, a lane that is still small passes to a later thread instead, so that many short threads
 * share their pages and their stacks. Each cell names its own thread.
 *
 * Only the reader frees pages, and only retired ones that it has saved:
 *  - a page of details, once all the cells of its lane are saved;
 *  - a page of cells, once no heap or mapping cell in it has a live block. Frees from other lanes are counted in other
 *    cells, so judge by the sum for the key;
 *  - a page of nodes, once no cell left in the lane has a stack through it;
 *  - a page of events at once, and a page of threads when it is full and all of them have retired.
 * To free a page, store REGION_PAGE_FREE and push it on the header's list. The runtime zeroes it. */
struct region_page {
    _Atomic uint32_t kind;
    _Atomic uint32_t count;   /* the objects published; of records, the bytes used, set on retiring */
    _Atomic uint32_t retired; /* nothing in the page will change again */
    /* Set when a cell first changes in an epoch; the reader clears it. The change itself may come a moment later, so
     * read a page that was dirty at this checkpoint or the previous one, and every page once it retires or the
     * process ends. */
    _Atomic uint32_t dirty;
    uint64_t serial; /* rises with each page taken, so it tells a page from its earlier uses, and orders records */
    uint64_t lane;   /* shared by the pages of one lane */
    uint32_t thread; /* in a page of records, the serial number of the thread that began it */
    _Atomic uint32_t next_free;
    uint32_t next_in_lane; /* the runtime's own */
    uint32_t reserved[5];
};
_Static_assert(sizeof(struct region_page) == 64, "page headers are one cache line");

/* A thread's entry is published before any of its cells. Entries are whole cache lines, since the hooks write them. */
struct region_thread {
    _Alignas(64) uint32_t serial; /* in this image, from 1 */
    int32_t tid;
    _Atomic uint32_t retired; /* the thread is gone, and nothing here will change again */
    uint64_t started, ended;
    char name[16];                  /* as last seen by the runtime; /proc has the current one */
    _Atomic uint64_t cpu_time;      /* the thread's CPU clock while it was sampled, as last read */
    _Atomic uint64_t own_cpu;       /* the weight of the samples that fell in Sonde's own work */
    uint64_t stack_low, stack_high; /* 0 if not known */
    /* While the heap is sampled, every event is counted here exactly; these exclude what the exact mode counts. */
    _Atomic uint64_t allocs, allocated, frees;
};

enum {
    REGION_THREADS_PER_PAGE = (REGION_PAGE_SIZE - sizeof(struct region_page)) / sizeof(struct region_thread)
};

/* Each thread of a page has retired before the next one is published. */
struct region_thread_page {
    struct region_page page;
    struct region_thread threads[REGION_THREADS_PER_PAGE];
};

/* ---- Stacks ---- */

/* A node's parent is another node of the same lane, or one of these. */
enum region_root {
    REGION_ROOT_WHOLE = 0,
    REGION_ROOT_INCOMPLETE = 1,
    REGION_ROOT_TRUNCATED = 2,
    REGION_ROOTS,
};

struct region_node {
    region_ref parent;
    region_ref module; /* a struct region_module; 0 for code outside any, such as a JIT's */
    uint64_t address;  /* at run time: a return address less one, or the interrupted instruction */
};

/* A node with this module is no frame, and no stack leads to it. The runtime keeps the ref of a cell in its address. */
#define REGION_LINK_TO_CELL UINT32_MAX

enum {
    REGION_NODES_PER_PAGE = 252
};

struct region_node_page {
    struct region_page page;
    struct region_node nodes[REGION_NODES_PER_PAGE];
};

/* ---- Counters ---- */

enum region_cell_kind {
    REGION_CELL_HEAP,    /* exact counts */
    REGION_CELL_SAMPLED, /* weighted counts; the detail holds their variances */
    REGION_CELL_CPU,     /* samples and their nanoseconds, in the member `cpu` */
    REGION_CELL_MAPPING, /* allocated and freed count the bytes of anonymous mappings */
};

/* Never changes once published, but for `detail`. A foreign cell, whose stack is not of its page's lane, holds
 * frees alone, of blocks that another lane allocated: they belong to this key all the same. Such a cell can outlive
 * the stack and the phase that it names, so resolve it when it first changes, not when it first appears. */
struct region_cell_key {
    region_ref stack; /* a node, or an enum region_root if no frame was found */
    uint32_t thread;  /* the serial number of the thread that allocated */
    uint32_t phase;   /* the context, which names the phase repetition and the labels: see region/labels.h */
    _Atomic region_ref detail;
    uint8_t kind;       /* enum region_cell_kind */
    uint8_t size_class; /* of the allocations that the detail's histogram does not count */
    uint8_t foreign;    /* holds the frees of another lane's blocks */
    /* Where a heap cell's blocks come from. The runtime sets `entry` after publishing the key. */
    uint8_t entry : 8 - REGION_ALLOCATOR_BITS; /* enum region_entry */
    uint8_t allocator : REGION_ALLOCATOR_BITS; /* an index into the runtime's list of allocators */
};

/* Counters only grow. To see no more freed than allocated, read foreign cells first, and frees before allocations.
 *
 * The cell's live bytes at the peak are peak_live if peak_stamp equals the header's `high`, and otherwise its live
 * bytes now: it saves them when it first changes after a new peak. They are negative in a foreign cell. */
struct region_cell {
    union {
        struct {
            _Atomic uint64_t allocs, allocated, frees, freed, temporary;
        };
        struct {
            _Atomic uint64_t samples, time;
        } cpu; /* in a cell of kind REGION_CELL_CPU */
    };
    _Atomic int64_t peak_stamp, peak_live;
    uint32_t epoch;       /* the runtime's own */
    uint32_t origin_lane; /* likewise; in a foreign cell, the lane that allocated its blocks */
};

enum {
    REGION_CELLS_PER_PAGE = 48
};

struct region_cell_page {
    struct region_page page;
    struct region_cell cells[REGION_CELLS_PER_PAGE];
    struct region_cell_key keys[REGION_CELLS_PER_PAGE];
};
_Static_assert(sizeof(struct region_cell_page) == REGION_PAGE_SIZE, "cells and keys fill a page");

enum {
    REGION_SIZE_CLASSES = 28,     /* class N: at most 8 << N bytes; the last has no upper limit */
    REGION_LIFETIME_CLASSES = 12, /* class N: under 100 ns * 10^N; the last has no upper limit */
    REGION_DETAILS_PER_PAGE = 10,
};

/* More about a cell, made when first needed. A lane's foreign cells of the exact heap share one for each stack. */
struct region_detail {
    uint64_t sizes[REGION_SIZE_CLASSES];
    /* Of freed blocks. A thread times all of its first blocks and a random few after that, weighted up. */
    uint64_t lifetimes[REGION_LIFETIME_CLASSES];
    uint64_t regrowths;     /* allocations here that were a realloc to a larger size */
    uint64_t regrown_bytes; /* the old sizes of those: the most that they can have copied */
    uint64_t chains;        /* regrowths of a block that had not been grown before */
    uint64_t longest_chain; /* of regrowths of one block; saturates at REGION_LONGEST_CHAIN */
    double allocs_var, allocated_var, frees_var, freed_var;
};

enum {
    REGION_LONGEST_CHAIN = 1023
};

struct region_detail_page {
    struct region_page page;
    struct region_detail details[REGION_DETAILS_PER_PAGE];
};
_Static_assert(sizeof(struct region_detail_page) <= REGION_PAGE_SIZE, "details fit a page");

static inline unsigned region_size_class(uint64_t size)
{
    unsigned class = 61 - (unsigned)__builtin_clzll((size - (size != 0)) | 7);
    return class < REGION_SIZE_CLASSES ? class : REGION_SIZE_CLASSES - 1;
}
