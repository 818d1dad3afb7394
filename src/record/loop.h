/* An event loop, which calls back when descriptors are ready and when periodic timers are due.
 *
 * A loop holds its lock while it calls back. Another thread may add and cancel watches, which takes that lock, and may
 * take the lock itself in order to share data with the callbacks. The lock is recursive. */
#pragma once

#include "record/collector.h"

struct loop;

struct error *loop_create(struct loop **out);
/* Stops the loop's thread, and cancels the watches that are left. Accepts NULL. */
void loop_destroy(struct loop *loop);

struct watch *loop_watch_fd(struct loop *loop, int fd, watch_callback *callback, void *context);
struct watch *loop_watch_timer(struct loop *loop, uint64_t period, watch_callback *callback, void *context);
/* While a descriptor's watch is paused, it is not called back for being readable. Accepts NULL. */
void watch_pause(struct watch *watch, bool is_paused);

/* Waits until a descriptor is ready, a timer is due or `timeout_ms` has passed (-1: no limit), and calls back. */
void loop_step(struct loop *loop, int timeout_ms);
/* Ends the wait of the current step, or else of the next one. Any thread may call this, and it takes no lock. */
void loop_wake(struct loop *loop);

/* From now on the loop runs on a thread of its own. Returns false if no thread can be made. */
bool loop_start_thread(struct loop *loop);
/* Returns once that thread, if there is one, has ended. Accepts NULL. */
void loop_stop_thread(struct loop *loop);

/* Returns its argument. loop_unlock() is in collector.h. */
struct loop *loop_lock(struct loop *loop);
