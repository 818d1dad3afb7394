/* The option --open: from a recording to its HTML report in a browser. */
#pragma once

#include "cli/options.h"

extern const struct option_group open_options;

/* If --open was given, writes the report beside the recording and starts a browser, without waiting for it. A failure
 * is reported and leaves the exit status alone, since the recording is whole. */
void open_report_if_asked(const struct invocation *invocation, const char *recording_path);
