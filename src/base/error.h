/* Errors of the tool side. A function that can fail returns `struct error *`: NULL, or an error that the caller owns.
 */
#pragma once

#include "base/cleanup.h"
#include "base/macros.h"

/* The exit statuses of `sonde`. Scripts depend on the numbers. */
enum status {
    STATUS_OK = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_EXCEEDED = 3, /* a budget was exceeded, or a capture is invalid */
    STATUS_NO_PROCESS = 4,
    STATUS_NOT_PERMITTED = 5,
    STATUS_NOT_RECORDING = 6,
    /* Only `run`, whose other statuses are the program's own. */
    STATUS_LEAKED = 23,
    STATUS_TIMED_OUT = 124,
    STATUS_RUN_FAILED = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
};

struct error {
    enum status status;
    int errno_value; /* 0 unless made by error_errno() */
    char *message;   /* the cause: lower case, no full stop */
    char *hint;      /* the remedy: a sentence with a capital and a full stop (none after a command to copy), or NULL */
};

MUST_USE struct error *error_new(enum status status, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));

/* Like error_new(), with ": " and the text of the current errno appended. */
MUST_USE struct error *error_errno(enum status status, const char *format, ...) PRINTF_LIKE(2)
    __attribute__((returns_nonnull));

/* These three change `error` and return it. NULL passes through: `TRY(error_wrap(step(), "cannot load %s", path))`. */
MUST_USE struct error *error_wrap(struct error *error, const char *format, ...) PRINTF_LIKE(2);
MUST_USE struct error *error_hint(struct error *error, const char *format, ...) PRINTF_LIKE(2);
MUST_USE struct error *error_with_status(struct error *error, enum status status);

/* Like error_hint(), for a notice's remedy, which is a clause: it gains its capital and its full stop. */
MUST_USE struct error *error_remedy(struct error *error, const char *remedy);

/* Takes NULL too. */
void error_free(struct error *error);
DEFINE_CLEANUP(error_free, struct error *)

/* Returns from the calling function if `call` failed. */
#define TRY(call)                          \
    do {                                   \
        struct error *try_error_ = (call); \
        if (try_error_)                    \
            return try_error_;             \
    } while (0)
