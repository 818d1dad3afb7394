/* Small macros that the whole tool side uses. */
#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define VPRINTF_LIKE(format_index) __attribute__((format(printf, format_index, 0)))
#define MUST_USE __attribute__((warn_unused_result))

/* Spelled as in <sys/param.h>, so that either may come first. The arguments are evaluated twice. */
#ifndef MIN
#define MIN(a, b) (((a) < (b)) ? (a) : (b))
#define MAX(a, b) (((a) > (b)) ? (a) : (b))
#endif

/* -1, 0 or 1, for qsort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A list of strings that ends with NULL. */
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})
