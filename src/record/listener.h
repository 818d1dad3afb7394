/* Listens at the sockets where programs hand over their shared memory. A message without the recording's secret token
 * is ignored. */
#pragma once

#include "record/loop.h"
#include "record/pages/region_view.h"

struct listener;

struct arrival {
    pid_t pid; /* The kernel vouches for it. It is in the recorder's PID namespace. */
    uint64_t image_id;
    uint32_t index;
    int failure;               /* 0, or the errno that kept the chunk from being mapped; EPROTO for another version */
    struct mapped_chunk chunk; /* the callback takes it over */
    int connection, file;      /* If `index` is REGION_PLAN_REQUEST, these stay open during the callback. */
};

typedef void listener_callback(void *context, const struct arrival *arrival);

/* Fills in the invitation's version, uid, socket name and token. */
struct error *listener_create(struct loop *loop, listener_callback *callback, void *context,
                              struct region_invitation *invitation, struct listener **out);
void listener_destroy(struct listener *listener); /* accepts NULL */

/* While it is paused, new callers wait until listener_drain() is called. */
void listener_pause(struct listener *listener, bool is_paused);

/* Delivers everything that was sent before the call. */
void listener_drain(struct listener *listener);
