/* The integer that stands for a figure that is not known, which is never the same as zero. A file holds it as NULL. */
#pragma once

#include <stdint.h>

#define UNKNOWN INT64_MIN

#define KNOWN_IF(condition, value) ((condition) ? (int64_t)(value) : UNKNOWN)
