/* Records processes that are already running, and leaves each as it was found.
 *
 *     attachment_create(), attachment_step() until attachment_is_done(), recorder_finish(), attachment_destroy().
 *
 * A process with the runtime has it switched on for the time; one without is sampled from outside, unless the
 * runtime is injected into it. */
#pragma once

#include "base/error.h"
#include "record/attach/runtime_link.h"
#include "record/recorder.h"

struct attachment;

struct attach_request {
    const pid_t *pids; /* at least one; see process_lookup.h */
    size_t count;
    bool from_outside; /* leave any runtime alone */
    bool injects;      /* load the runtime into each process that lacks it */
    /* Blocks INT, TERM, HUP and QUIT, and is done when one comes. Then create the attachment before any thread. */
    bool catches_signals;
};

/* The recording has begun when this returns. On failure no file was changed and no process is left switched on; the
 * status may be STATUS_NO_PROCESS or STATUS_NOT_PERMITTED. The settings' mode must be RECORD_ATTACH, and their strings
 * must outlive the attachment. */
struct error *attachment_create(const struct record_settings *settings, const struct attach_request *request,
                                struct attachment **out);

/* After recorder_finish(): withdraws each injected runtime that has not withdrawn by itself, as a sleeping one has not.
 * Returns the longest time for which that held up a thread, in nanoseconds, or 0. */
int64_t attachment_release(struct attachment *attachment);

/* Also releases the processes. The signals that it caught stay blocked, since one that asks for the recording to stop
 * must not kill a sonde that is stopping already. Only QUIT is let through again, to cut a long summary short. */
void attachment_destroy(struct attachment *attachment);
DEFINE_CLEANUP(attachment_destroy, struct attachment *)

struct recorder *attachment_recorder(struct attachment *attachment);

/* Waits until something happens, and does what is due. */
void attachment_step(struct attachment *attachment);

/* How many descendants of the named processes have been added so far. */
size_t attachment_descendants(const struct attachment *attachment);

/* Every process has ended, a signal has come, or the recorder has stopped. */
bool attachment_is_done(const struct attachment *attachment);
bool attachment_is_interrupted(const struct attachment *attachment); /* by a signal */

struct attach_target {
    pid_t pid;
    char *name;
    /* NULL if it is recorded through its runtime. Else why not, to follow its name, and how to change that. */
    char *blindness, *remedy;
    bool is_injected;
    int64_t pause;                   /* the longest time for which the injection held up a thread, in nanoseconds */
    struct region_settings settings; /* what is recorded of it, which what it had on may make differ from the request */
};

/* NULL past the last one. */
const struct attach_target *attachment_target(const struct attachment *attachment, size_t index);

/* Like runtime_link_init(), but patient with a runtime that is starting, and it tidies up after a killed attach. */
struct error *attach_link(struct runtime_link *link, pid_t pid);

/* Why a link leads to no region. The cause follows the process's name. */
struct attach_blindness {
    const char *cause, *remedy;
    enum status status; /* for a command that cannot do without */
};

struct attach_blindness attach_explain_absence(const struct runtime_link *link);
