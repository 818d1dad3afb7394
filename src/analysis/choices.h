/* The error for a pattern that matched nothing, which lists some of the names that the recording has. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    MAX_CHOICES = 8
};

/* Zero it first. */
struct choices {
    const char *names[MAX_CHOICES];
    size_t count;
    bool has_more;
    struct buffer text;
};

/* `number` is shown after the name, unless it is UNKNOWN. */
void choices_offer(struct choices *choices, const char *name, int64_t number);

/* Makes the error, and frees what the choices hold. */
struct error *choices_no_match(struct choices *choices, const char *what, const char *pattern);
