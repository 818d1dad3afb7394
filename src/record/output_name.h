/* Names the recording's file, and opens it. */
#pragma once

#include <time.h>

#include "record/recorder.h"

/* Expands %p, %t, %n and %% in a pattern. The caller frees the result. */
char *output_expand(const char *pattern, const struct record_subject *subject, time_t now);

/* Opens the settings' output, expanded. A default name that is taken gets a number. The caller frees
 * `*path`, even on failure. */
struct error *output_open(const struct record_settings *settings, const struct record_subject *subject, char **path,
                          struct store_writer **store);
