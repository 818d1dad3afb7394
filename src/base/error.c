#include "base/error.h"

#include <ctype.h>
#include <errno.h>

#include "base/alloc.h"

struct error *error_new(enum status status, const char *format, ...)
{
    struct error *error = xcalloc(1, sizeof *error);
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    error->message = xvformat(format, arguments);
    va_end(arguments);
    return error;
}

struct error *error_errno(enum status status, const char *format, ...)
{
    int errno_value = errno;
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *action = xvformat(format, arguments);
    va_end(arguments);

    struct error *error = error_new(status, "%s: %s", action, strerror(errno_value));
    error->errno_value = errno_value;
    return error;
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *context = xvformat(format, arguments);
    va_end(arguments);

    CLEANUP(free) char *cause = error->message;
    error->message = xformat("%s: %s", context, cause);
    return error;
}

struct error *error_hint(struct error *error, const char *format, ...)
{
    if (!error)
        return NULL;
    char *previous = error->hint; /* may be among the arguments */
    va_list arguments;
    va_start(arguments, format);
    error->hint = xvformat(format, arguments);
    va_end(arguments);
    free(previous);
    return error;
}

struct error *error_remedy(struct error *error, const char *remedy)
{
    return remedy && *remedy ? error_hint(error, "%c%s.", toupper((unsigned char)*remedy), remedy + 1) : error;
}

struct error *error_with_status(struct error *error, enum status status)
{
    if (error)
        error->status = status;
    return error;
}

void error_free(struct error *error)
{
    if (!error)
        return;
    free(error->message);
    free(error->hint);
    free(error);
}
