/* Makes a finished recording from one that a recorder is still writing. */
#pragma once

#include "base/error.h"

/* The copy holds the checkpoints that are committed now, and its run ends at the last of them. */
struct error *store_copy(const char *from, const char *to);
