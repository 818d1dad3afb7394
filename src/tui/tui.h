/* The terminal UI: the screens of `sonde view` and of --live. */
#pragma once

#include "analysis/selection.h"

struct tui_request {
    struct recording *recording; /* followed for as long as it is being written */
    struct selection selection;
    enum metric metric; /* to open on */
    int terminal;       /* from tui_open_terminal() */
    int output;         /* a growing file with the program's output, or -1 */
    int input;          /* where lines typed for the program go, or -1 */
    bool shows_all_frames;
};

/* Gives a descriptor for the terminal that `stream` is, having checked that the UI can run on it. */
struct error *tui_open_terminal(int stream, int *out);

/* Runs until the user quits or a signal asks it to end, and leaves the terminal as it was. `ending_signal` receives
 * that signal, or 0. */
struct error *tui_run(const struct tui_request *request, int *ending_signal);
