/* The names of signals, for C libraries that are too old to have sigabbrev_np(). */
#pragma once

#include <stdint.h>

/* "SEGV" for SIGSEGV. Returns NULL for a real-time signal, and for a number that is no signal. */
const char *signal_name(int64_t number);
