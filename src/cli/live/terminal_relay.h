/* The process that keeps the terminal for --live. It starts the UI as its child, and holds the other end of the
 * pseudo-terminal that the program writes to: into a file while the UI is open, and then on to the terminal. It lasts
 * for as long as anything can write there, so the program loses no output when the UI or the recorder dies. */
#pragma once

#include <limits.h>

#include "analysis/metric.h"

/* From sonde to the relay. */
struct live_order {
    enum {
        LIVE_SHOW,          /* the recording at `path` */
        LIVE_END_WHEN_QUIT, /* recording is over */
        LIVE_END_NOW,
    } kind;
    enum metric metric;
    char path[PATH_MAX];
};

struct terminal_relay_setup {
    int channel; /* carries orders. The relay hangs up when it has given the terminal back, with all the output */
    int terminal;
    int master; /* of the pseudo-terminal */
    int spool;
    bool has_program; /* under `run`: it writes to the pseudo-terminal, and goes on when the user quits */
    bool has_input;   /* and reads from it */
};

__attribute__((noreturn)) void terminal_relay_run(const struct terminal_relay_setup *setup);
