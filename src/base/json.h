/*
 * A streaming JSON writer. Every value takes a key, which is NULL at the top and inside an array.
 *
 *     struct json json = {.out = stdout, .pretty = true};
 *     json_begin_object(&json, NULL);
 *     json_int(&json, "version", 1);
 *     json_end_object(&json);
 *
 * The end of the top value writes a newline and releases the writer's memory. Write errors stay on the stream.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

struct json {
    FILE *out;
    bool pretty; /* indent, a value to a line */

    unsigned depth;
    bool has_members; /* of the innermost open object or array */
    struct buffer pending;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* NULL is written as null. Malformed UTF-8 is repaired. */
void json_string(struct json *json, const char *key, const char *value);
void json_int(struct json *json, const char *key, int64_t value);
void json_uint(struct json *json, const char *key, uint64_t value);
/* Infinities and NaN are written as null. */
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

/* Only for a document that is abandoned before its end. */
void json_deinit(struct json *json);
DEFINE_DEINIT(json_deinit, struct json)
