/* An empty recording in WAL mode, which the build makes from src/store/schema. Copying it takes a small fraction of
 * the time that running the schema would add to every `sonde run`. */
#pragma once

#include <stddef.h>

extern const unsigned char blank_recording[];
extern const size_t blank_recording_size;
