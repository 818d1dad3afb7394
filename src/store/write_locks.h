/* Writes contended locks, the time that was waited for them, and the threads that are stuck on one. */
#pragma once

#include "store/locks.h"
#include "store/writer.h"

/* Returns the lock's id; the one that is passed is ignored. */
uint32_t store_add_lock(struct store_writer *writer, const struct stored_lock *lock);

void store_add_lock_time(struct store_writer *writer, const struct stored_lock_time *gain);

void store_set_stuck_thread(struct store_writer *writer, const struct stored_stuck_thread *stuck);
void store_remove_stuck_thread(struct store_writer *writer, uint32_t thread);
