/* Records: the region's variable-length facts, packed into KEPT and EVENTS pages after the page header.
 *
 * A writer stores `size` as it reserves a record and `kind` when it is filled. Read a page's records in order, and stop
 * at one whose kind is still 0; if the process has ended, step over it by its size. A retired page ends at `count`. */
#pragma once

#include "region/layout.h"

enum region_record_kind {
    REGION_RECORD_PENDING,
    REGION_RECORD_MODULE,     /* kept: struct region_module */
    REGION_RECORD_ARGUMENTS,  /* kept: struct region_text; joined in order, they give argv, each word ended by NUL */
    REGION_RECORD_CHILD_END,  /* event: struct region_child_end */
    REGION_RECORD_UNFOLLOWED, /* event: struct region_text, the path of a program started without the runtime */
    REGION_RECORD_TITLE,      /* event: struct region_text, the first argument at exit if the program has changed it */
    REGION_RECORD_LABELS,     /* kept: this and the next two are in region/labels.h */
    REGION_RECORD_LABELLED_PHASE,
    REGION_RECORD_THREAD_LABELS,
    REGION_RECORD_MEMORY = 32,      /* the first of those in region/memory.h */
    REGION_RECORD_LOCK_HOLDER = 63, /* event: struct region_lock_holder */
    REGION_RECORD_TRACE = 64,       /* the first of those in region/trace.h */
};

struct region_record {
    _Atomic uint32_t kind;
    uint32_t size; /* with this header; a multiple of REGION_REF_UNIT */
};

enum {
    REGION_MAX_RECORD = REGION_PAGE_SIZE - sizeof(struct region_page),
    REGION_MAX_TITLE = 256,
};

enum region_module_flags {
    REGION_MODULE_EXECUTABLE = 1,
    REGION_MODULE_VDSO = 2, /* has no file; the reader's own vdso is the same if the build ids match */
    REGION_MODULE_SONDE = 4,
};

/* One load of an executable or library. Those present when an image begins are published before it announces itself;
 * later ones, when a stack first passes through them. */
struct region_module {
    struct region_record record;
    uint64_t bias;       /* run-time address less ELF virtual address */
    uint64_t start, end; /* at run time */
    uint32_t flags;
    uint32_t build_id_size;
    uint8_t build_id[32];
    char path[]; /* absolute, in the program's mount namespace, ended by NUL */
};

struct region_text {
    struct region_record record;
    uint32_t length;
    char text[];
};

/* What a wait call told the program: the only way to learn how a grandchild that was killed ended. */
struct region_child_end {
    struct region_record record;
    int32_t pid;
    int32_t wait_status;
    uint64_t time;
};

/* A thread held the lock at this stack. It answers a question of region/locks.h. */
struct region_lock_holder {
    struct region_record record;
    uint64_t futex;
    uint32_t thread; /* its serial number */
    region_ref stack;
    uint32_t weight; /* of the waiting that an unlock answers for; 0 in the answer of a CPU sample */
};
