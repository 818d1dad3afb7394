/* The leak scan finds the live blocks that no chain of pointers reaches.
 *
 * It first waits for the other threads to leave the hooks, and holds them at their next entry. Only then does it park
 * them, so that none is stopped halfway through a change to the block table. Its results go to the region as records,
 * and take the place of the previous scan's. */
#pragma once

#include "runtime/thread.h"

enum leak_scan_mode {
    LEAK_SCAN_AT_EXIT,
    LEAK_SCAN_NOW,    /* The program goes on afterwards. */
    LEAK_SCAN_CALLED, /* The same, but the program called for it, so the runtime's frames are no roots. */
    LEAK_LIST_ONLY,   /* Every live block is listed, and no thread is parked. */
};

/* At start-up. */
void leak_scan_init(void);

/* For a new region. */
void leak_scan_begin(void);

/* The thread must be THREAD_BUSY. A failure is reported in the records. */
void leak_scan(struct thread *self, enum leak_scan_mode mode);

/* Like leak_scan(), but this writes the graph of blocks and roots, and judges nothing. */
void leak_scan_graph(struct thread *self, enum leak_scan_mode mode);

/* Scans as at exit, if that was asked for, just before the thread calls exec with these arguments. The thread must be
 * outside the hooks. */
void leak_scan_before_exec(const char *path, char *const *arguments, char *const *environment);

/* Zeroes each word of a block that could be an address, since what the block's last user left in it would keep lost
 * blocks alive. Pages that were never touched are not written. Call it only for a block that the allocator has just
 * handed out, never for one that realloc has filled or that belongs to a pool. */
void leak_scrub(void *block, size_t size);

/* For a thread that found the hooks paused, and is THREAD_IDLE again. Returns true once the scan that paused them has
 * ended, or false at once if it was not a scan. */
bool leak_scan_await(void);
