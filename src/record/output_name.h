/* Names the recording's file, and opens it. */
#pragma once

#include "record/recorder.h"

/* Expands %p, %t, %n and %% in the settings' output. A default name that is taken gets a number. The caller frees
 * `*path`, even on failure. */
struct error *output_open(const struct record_settings *settings, const struct record_subject *subject, char **path,
                          struct store_writer **store);
