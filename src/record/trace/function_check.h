/* Checks the globs of --trace-function against a program and its libraries, before anything is started or changed. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "record/settings.h"

typedef void warning_printer(const char *format, ...) PRINTF_LIKE(1);

/* A glob that matches nothing is an error, unless one of the files can load a library or start another program. Then it
 * is a warning, as is a glob whose every match is refused. The first path is the executable's. */
struct error *function_plans_check_files(const struct record_settings *settings, char *const *paths, size_t count,
                                         warning_printer *warn);

/* The same for a program that is to be launched, with the libraries that the loader will give it. */
struct error *function_plans_check_program(const struct record_settings *settings, const char *name,
                                           warning_printer *warn);
