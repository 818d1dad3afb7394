/* Allocation that cannot fail: when memory runs out, `sonde` says so and exits. Release with free(). */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/cleanup.h"
#include "base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* libiberty's demanglers call the functions of these five names too, and get ours. */
NEVER_NULL void *xmalloc(size_t size);                      // NOLINT(readability-redundant-declaration)
NEVER_NULL void *xcalloc(size_t count, size_t size);        // NOLINT(readability-redundant-declaration)
NEVER_NULL char *xstrdup(const char *text);                 // NOLINT(readability-redundant-declaration)
NEVER_NULL char *xstrndup(const char *text, size_t length); // NOLINT(readability-redundant-declaration)

NEVER_NULL void *xreallocarray(void *block, size_t count, size_t size);

/* printf() into a new string. */
NEVER_NULL char *xformat(const char *format, ...) PRINTF_LIKE(1);
NEVER_NULL char *xvformat(const char *format, va_list arguments) VPRINTF_LIKE(1);

/* Sets the exit status for running out of memory; 1 unless told. */
void alloc_set_failure_status(int status);
