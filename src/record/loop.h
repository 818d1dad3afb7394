/* The recorder's event loop: descriptors and periodic timers. */
#pragma once

#include "record/collector.h"

struct loop;

struct error *loop_create(struct loop **out);
void loop_destroy(struct loop *loop); /* cancels the watches that are left */

struct watch *loop_watch_fd(struct loop *loop, int fd, watch_callback *callback, void *context);
struct watch *loop_watch_timer(struct loop *loop, uint64_t period, watch_callback *callback, void *context);

/* Waits until a descriptor is ready, a timer is due or `timeout_ms` has passed (-1: no limit), and calls back. */
void loop_step(struct loop *loop, int timeout_ms);
