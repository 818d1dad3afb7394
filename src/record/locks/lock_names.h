/* Tells which lock a thread is waiting for, and gives the lock its row in the recording. */
#pragma once

#include "record/locks/lock_place.h"
#include "record/wall/wall_look.h"

enum lock_kind {
    LOCK_OTHER, /* such as those inside libc */
    LOCK_MUTEX,
    LOCK_RWLOCK,
    LOCK_RUST_MUTEX,
    LOCK_RUST_RWLOCK,
};

struct lock_identity {
    enum lock_kind kind;
    uint64_t address; /* 0 if the wait does not show it, as with a file lock */
};

/* The look is at a thread in the state THREAD_LOCK. */
struct lock_identity lock_identify(struct image *image, const struct look *look);

/* The rows of one image's locks. It is ready for use when it is zeroed. */
struct lock_rows {
    struct map by_address, by_stack; /* to ids */
};

void lock_rows_deinit(struct lock_rows *rows);

/* Returns the lock's id, and adds its row at first use. */
uint32_t lock_row(struct lock_rows *rows, struct image *image, struct lock_identity lock, struct lock_place place);
