/* Keeps up with the processes of an attach as they fork and exec: for --children, and for --inject.
 *
 * New children are found by looking at /proc a hundred times a second. The child of a process that has the runtime
 * inherits the lease, so it counts from its first instruction, and waits briefly at its exit until it has been found.
 */
#pragma once

#include "record/attach/attach_target.h"

struct family;

struct family *family_create(struct recorder *recorder, enum attach_way way, bool takes_children);

/* Call this for each process that the user named, before it is added to the recording. */
void family_add(struct family *family, pid_t pid);

/* Adds the descendants that are there now. */
void family_begin(struct family *family);

/* Call this after each step of the recorder. It adds new descendants, and takes up processes that have exec'd. */
void family_update(struct family *family);

size_t family_descendants(const struct family *family);

/* Stops following, and releases every process. Returns the longest time for which that held up a thread, in
 * nanoseconds. Call it before the recorder is destroyed. A second call does nothing. */
int64_t family_release(struct family *family);

/* Accepts NULL. */
void family_destroy(struct family *family);
