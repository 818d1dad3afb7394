/* The core of the runtime calls these to drive the leak scan, the record of mappings and the allocator's statistics. */
#pragma once

#include "runtime/control.h"

/* A new region is about to replace the old one, at exec, fork or reset. No other thread is in a hook. */
void memory_begin_image(void);

/* Serves requests from outside for a scan, a trim or statistics. Returns false if one must wait for an allocator
 * hook, the only place where it is safe. The thread is THREAD_BUSY, but
 * may not have caught up with the gate. */
bool memory_serve(struct thread *self, enum control_context context);

/* A block of at least REGION_LARGE_BLOCK bytes entered or left the block table. The thread is THREAD_BUSY. */
void memory_large_block_added(uintptr_t address, uint64_t size);
void memory_large_block_removed(uintptr_t address);

/* Takes the last reading of the ledger and scans for leaks, after the last destructor or in _exit(). The thread is
 * THREAD_BUSY. */
void memory_at_exit(struct thread *self);

/* Sonde's signal arrived, neither as a sample nor by tgkill, which is glibc's: send it by rt_tgsigqueueinfo.
 * `self` is NULL in a thread that has never entered a hook. */
void memory_on_signal(struct thread *self, const siginfo_t *info, ucontext_t *context);
