/* A recorder that a program starts for itself, with SONDE_OUTPUT. It is no parent of anything: it records that process
 * and those which announce themselves later, until none is left. */
#pragma once

#include "record/recorder.h"

struct detached;

/* Creates the recording, and gives what the process needs to join it. The settings must outlive the recorder. */
struct error *detached_create(const struct record_settings *settings, pid_t pid, struct region_invitation *invitation,
                              struct detached **out);

/* Records until the end, or SIGTERM, SIGINT or SIGHUP, which must be blocked. */
struct error *detached_run(struct detached *detached);

/* Lets the process go on with its exit, if it is waiting. */
void detached_destroy(struct detached *detached);
DEFINE_CLEANUP(detached_destroy, struct detached *)
