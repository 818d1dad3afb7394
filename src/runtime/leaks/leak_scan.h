/* The leak scan: which live blocks can no pointer reach?
 *
 * It first waits for the other threads to leave the hooks, and holds them at the next entry; only then does it park
 * them, so none is stopped halfway through a change to the books. Its results go to the region as records, and take
 * the place of the previous scan's. */
#pragma once

#include "runtime/thread.h"

enum leak_scan_mode {
    LEAK_SCAN_AT_EXIT,
    LEAK_SCAN_NOW,    /* in mid-run: the program goes on afterwards */
    LEAK_SCAN_CALLED, /* likewise, by a call of the program's: the runtime's own frames hold none of its pointers */
    LEAK_LIST_ONLY,   /* lists every live block, and parks no thread */
};

/* For a new region. */
void leak_scan_begin(void);

/* The thread must be THREAD_BUSY. A failure is reported in the records. */
void leak_scan(struct thread *self, enum leak_scan_mode mode);

/* For a block that is new, not reallocated. What its last user left in it would keep lost blocks alive, so
 * each word that could be an address is zeroed. Pages that were never touched are not written. */
void leak_scrub(void *block, size_t size);

/* For a thread that found the hooks paused, and is THREAD_IDLE again. Returns true once the scan that paused them has
 * ended, or false at once if it was not a scan. */
bool leak_scan_await(void);
