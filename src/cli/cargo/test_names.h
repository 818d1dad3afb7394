/* Gives the threads of Rust's test harness their whole names.
 *
 * The harness names a thread after its test, but Linux keeps only 15 bytes of a name. The rest is in the thread's
 * stacks, where the harness calls a function named after the test. */
#pragma once

#include "base/error.h"

/* Renames the threads in a finished recording. */
struct error *test_names_restore(const char *path);
