/* The records of leak scans and of the memory ledger. */
#pragma once

#include "region/entries.h"
#include "region/records.h"

enum region_memory_record_kind {
    REGION_RECORD_RANGES = REGION_RECORD_MEMORY, /* kept: struct region_ranges */
    REGION_RECORD_EXIT_SMAPS,   /* event: struct region_text; joined, /proc/self/smaps as the process exits */
    REGION_RECORD_EXIT_ROLLUP,  /* event: likewise smaps_rollup */
    REGION_RECORD_EXIT_READING, /* event: struct region_exit_reading, once those two are whole */
    REGION_RECORD_SCAN_BEGIN,   /* event: struct region_scan, with no results yet */
    REGION_RECORD_SCAN_GROUPS,  /* event: struct region_list of struct region_leak_group */
    REGION_RECORD_SCAN_EDGES,   /* event: struct region_list of struct region_leak_edge */
    REGION_RECORD_SCAN_BLOCKS,  /* event: struct region_list of struct region_leak_block */
    REGION_RECORD_SCAN_END,     /* event: struct region_scan */
    /* These two are kept, and are a struct region_text that names an allocator and says why it is not patched. */
    REGION_RECORD_UNPATCHED_MALLOC, /* It is the one behind malloc(). */
    REGION_RECORD_UNPATCHED_ALLOCATOR,
    REGION_RECORD_GRAPH_PART, /* event: struct region_graph_part */
    REGION_RECORD_GRAPH_END,  /* event: struct region_scan, whose group_count counts the parts */
};

/* ---- The ledger ---- */

enum region_range_kind {
    REGION_RANGE_UNUSED,
    REGION_RANGE_MAPPING,        /* private and anonymous, made by the program */
    REGION_RANGE_SHARED_MAPPING, /* likewise, but shared */
    REGION_RANGE_LARGE_BLOCK,    /* a heap block of at least REGION_LARGE_BLOCK bytes */
};

enum {
    REGION_LARGE_BLOCK = 128 * 1024,
    REGION_RANGES_PER_RECORD = 80
};

#define REGION_RESIDENT_UNKNOWN UINT64_MAX

/* Addresses whose pages a reader should count apart, since they may never have been touched. */
struct region_range {
    uint64_t start, end;
    uint64_t resident; /* bytes, as the process exits; or REGION_RESIDENT_UNKNOWN */
    uint32_t kind;     /* enum region_range_kind */
    region_ref cell;
    region_ref below, above; /* the runtime's own */
    uint64_t reserved;
};

/* Unlike other records this one keeps changing, so a reader may catch a range half written. */
struct region_ranges {
    struct region_record record;
    region_ref previous;
    uint32_t reserved;
    struct region_range ranges[REGION_RANGES_PER_RECORD];
};
_Static_assert(sizeof(struct region_ranges) <= REGION_MAX_RECORD, "ranges fit a record");
_Static_assert(sizeof(struct region_range) % REGION_REF_UNIT == 0, "each range has a ref");

struct region_exit_reading {
    struct region_record record;
    uint64_t time;
    uint64_t smaps_size, rollup_size;
    uint64_t highest_rss; /* 0 if not known */
};

/* ---- Leak scans ---- */

struct region_list {
    struct region_record record;
    uint64_t count;
    _Alignas(8) unsigned char items[];
};

enum region_leak_kind {
    REGION_LEAK_DIRECT,   /* nothing points to it */
    REGION_LEAK_INDIRECT, /* only lost blocks point to it */
    REGION_LEAK_REACHABLE,
    REGION_LEAK_UNSCANNED, /* listed without a scan */
    REGION_LEAK_KINDS,
};

/* Blocks of one cell, kind and owner. Groups are numbered from 1, in the order of their records. */
struct region_leak_group {
    region_ref cell;
    uint32_t kind;
    uint32_t owner; /* of an indirect group: the direct one through which its blocks were found; 0 in a cycle */
    uint16_t entry; /* enum region_entry */
    uint16_t has_unknown_module; /* of a lost group: a frame of its stack lies in no module that is still loaded */
    uint64_t blocks, bytes;
};

/* A lost block of one group points to a lost block of another. */
struct region_leak_edge {
    uint32_t holder, held;
};

struct region_leak_block {
    uint64_t address, size;
    uint32_t group, reserved;
};

/* A scan lists this many lost blocks at most, and as many reachable ones. Its groups count them all. */
enum {
    REGION_MAX_LISTED_BLOCKS = 100000
};

enum region_scan_failure {
    REGION_SCAN_SUCCEEDED,
    REGION_SCAN_NOT_EXACT, /* the heap is sampled or off, or the allocator is unseen */
    REGION_SCAN_NO_MEMORY,
    REGION_SCAN_NO_PROC,     /* the mappings cannot be listed, with /proc or without */
    REGION_SCAN_INSIDE_HOOK, /* a thread stayed inside the allocator, where the block table may be half changed */
};

/* What kept a scan from being sure. */
enum region_scan_limit {
    REGION_SCAN_UNSEEN_FREES = 1,      /* A block that nothing points to may have been freed. */
    REGION_SCAN_GLIB_SLICES = 2,       /* GLib keeps small objects in pools, where they are always reachable. */
    REGION_SCAN_GUESSED_TLS = 4,       /* glibc did not tell where a thread's variables lie. */
    REGION_SCAN_UNKNOWN_SLACK = 8,     /* The program uses the slack of its blocks, whose size is not known. */
    REGION_SCAN_UNLISTED_THREADS = 16, /* Without /proc, only threads that have entered a hook were found. */
    REGION_SCAN_UNSEEN_LIBRARY = 32,   /* It is cautious because a library's blocks are not in the table. */
};

struct region_scan {
    struct region_record record;
    uint64_t started, ended;
    uint32_t failure; /* enum region_scan_failure */
    uint8_t is_listing, at_exit;
    uint8_t is_cautious;    /* blocks from before the recording are unknown, so all unknown memory was a root */
    uint8_t is_before_exec; /* then it is the scan at exit, unless the exec fails */
    uint32_t limits;        /* enum region_scan_limit */
    uint32_t broken_calls;  /* system calls that failed with EINTR, and could not be made again */
    uint8_t is_graph;       /* it writes the graph of region/graph.h, and looks for no leaks */
    uint8_t reserved[7];
    uint32_t threads, silent_threads;              /* the silent ones could not be parked */
    uint64_t protected_bytes;                      /* of blocks that the program had made unreadable */
    uint64_t unread_bytes;                         /* the part of those that could not be read another way either */
    uint64_t group_count, edge_count, block_count; /* that were written, to tell whether any were lost */
};
