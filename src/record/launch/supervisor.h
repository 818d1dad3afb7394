/* Runs a program under a recorder, and stands in for it: passes on signals, stops when it stops, reaps its orphans,
 * enforces the timeout, and waits for the descendants that outlive it.
 *
 * It blocks signals for good and reaps every child, so create it before any thread. */
#pragma once

#include "base/error.h"
#include "record/recorder.h"

struct supervisor;

/* The program is running when this returns. On failure it never ran, and no file was changed. The settings and the
 * command must outlive the supervisor. */
struct error *supervisor_create(const struct record_settings *settings, char *const *command, struct supervisor **out);
void supervisor_destroy(struct supervisor *supervisor);
DEFINE_CLEANUP(supervisor_destroy, struct supervisor *)

/* Step this until supervisor_is_done(), then finish it. */
struct recorder *supervisor_recorder(struct supervisor *supervisor);

/* The program has ended, and its descendants have too or are no longer waited for. */
bool supervisor_is_done(const struct supervisor *supervisor);
/* The program has ended, but not all of its descendants. */
bool supervisor_is_lingering(const struct supervisor *supervisor);
bool supervisor_timed_out(const struct supervisor *supervisor);
/* Sonde has had SIGINT, SIGTERM, SIGHUP or SIGQUIT. */
bool supervisor_was_asked_to_end(const struct supervisor *supervisor);

/* The program's exit status, 128 + N after signal N, or STATUS_TIMED_OUT. */
int supervisor_exit_status(const struct supervisor *supervisor);

/* Gives the calling thread the signal mask that it had before. */
void supervisor_release_signals(const struct supervisor *supervisor);
