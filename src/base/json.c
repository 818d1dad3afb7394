#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"

enum {
    FLUSH_SIZE = 32 * 1024
};

void json_deinit(struct json *json)
{
    buffer_deinit(&json->pending);
}

static void put_quoted(struct json *json, const char *text)
{
    buffer_putc(&json->pending, '"');
    escape_json(&json->pending, text);
    buffer_putc(&json->pending, '"');
}

static void break_line(struct json *json)
{
    if (json->pretty) {
        buffer_putc(&json->pending, '\n');
        buffer_repeat(&json->pending, "  ", json->depth);
    }
}

static void begin_value(struct json *json, const char *key)
{
    if (json->has_members)
        buffer_putc(&json->pending, ',');
    if (json->depth)
        break_line(json);
    if (key) {
        put_quoted(json, key);
        buffer_puts(&json->pending, json->pretty ? ": " : ":");
    }
}

static void end_value(struct json *json)
{
    bool is_top = json->depth == 0;
    json->has_members = !is_top;
    if (is_top)
        buffer_putc(&json->pending, '\n');
    if (is_top || json->pending.length >= FLUSH_SIZE) {
        fwrite(json->pending.data, 1, json->pending.length, json->out);
        buffer_clear(&json->pending);
    }
    if (is_top)
        json_deinit(json);
}

static PRINTF_LIKE(3) void put_literal(struct json *json, const char *key, const char *format, ...)
{
    begin_value(json, key);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&json->pending, format, arguments);
    va_end(arguments);
    end_value(json);
}

static void begin_container(struct json *json, const char *key, char bracket)
{
    begin_value(json, key);
    buffer_putc(&json->pending, bracket);
    json->depth++;
    json->has_members = false;
}

static void end_container(struct json *json, char bracket)
{
    json->depth--;
    if (json->has_members)
        break_line(json);
    buffer_putc(&json->pending, bracket);
    end_value(json);
}

void json_begin_object(struct json *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_container(json, ']');
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (!value) {
        json_null(json, key);
        return;
    }
    begin_value(json, key);
    put_quoted(json, value);
    end_value(json);
}

void json_int(struct json *json, const char *key, int64_t value)
{
    put_literal(json, key, "%" PRId64, value);
}

void json_uint(struct json *json, const char *key, uint64_t value)
{
    put_literal(json, key, "%" PRIu64, value);
}

void json_double(struct json *json, const char *key, double value)
{
    if (isfinite(value))
        put_literal(json, key, "%.15g", value);
    else
        json_null(json, key);
}

void json_bool(struct json *json, const char *key, bool value)
{
    put_literal(json, key, "%s", value ? "true" : "false");
}

void json_null(struct json *json, const char *key)
{
    put_literal(json, key, "null");
}
