/* Puts a selection back into words, for files that are shown to someone who did not see the command line. */
#pragma once

#include "analysis/selection.h"

/* Calls back with each filter other than the time range, as it would be typed: "--focus 'parse.*'". */
void selection_each_option(const struct selection *selection, void (*visit)(const char *option, void *context),
                           void *context);
