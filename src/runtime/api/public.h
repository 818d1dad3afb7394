/* The public header, for the files that define its functions: they are exported, unlike everything else. */
#pragma once

#pragma GCC visibility push(default)
#include "sonde.h"
#pragma GCC visibility pop
