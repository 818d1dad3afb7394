/* Writes a figure that may not be known as JSON. */
#pragma once

#include "base/json.h"
#include "store/reader.h"

/* UNKNOWN is written as null. */
static inline void json_known(struct json *json, const char *key, int64_t value)
{
    if (value == UNKNOWN)
        json_null(json, key);
    else
        json_int(json, key, value);
}
