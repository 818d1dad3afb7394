/* Where a recording came from: the command, the machine and the settings. */
#pragma once

#include "record/recorder.h"

void provenance_write(struct recorder *recorder, const struct record_subject *subject);
