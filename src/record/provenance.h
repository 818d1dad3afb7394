/* Where a recording came from: the command, the machine and the settings. */
#pragma once

#include "record/recorder.h"

void provenance_write(struct recorder *recorder, const struct record_subject *subject);

/* Adds one fact about this run. A value that is NULL is left out. */
void provenance_put(struct recorder *recorder, const char *key, struct store_value value);
