/* --live: the terminal UI beside a recorder. It runs in a process of its own and only reads the file, so it can neither
 * hold the recorder up nor bring it down. Every function takes a NULL view, and then does nothing. */
#pragma once

#include "cli/options.h"
#include "record/recorder.h"

extern const struct option_group live_options;

struct live_view;

/* Gives NULL without --live. It forks: call it before any thread, any blocked signal and the recorder. Until the view
 * is closed, those standard streams that were the terminal lead to its Output tab, for sonde and what it starts. */
struct error *live_view_open(const struct invocation *invocation, enum record_mode mode, struct live_view **out);

/* Shows the recording, once it has begun. Except under `run`, sonde gets SIGINT when the user quits. */
void live_view_begin(struct live_view *view, struct recorder *recorder);

/* Once the recording is finished: lets the user look at it until they quit, or with `at_once` does not. On return the
 * terminal and the streams are as they were, and the output that was held back has been written. */
void live_view_close(struct live_view *view, bool at_once);
