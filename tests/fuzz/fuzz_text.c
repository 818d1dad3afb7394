/* Any text through the parsers of quantities and clock times, and through escaping and shortening for the terminal. */
#include <assert.h>

#include "base/clock_time.h"
#include "base/escape.h"
#include "base/units.h"
#include "base/utf8.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free) char *text = xstrndup((const char *)data, size);
    int64_t value = 0;
    error_free(parse_size(text, &value));
    error_free(parse_duration(text, &value));
    error_free(parse_count(text, &value));
    assert(value >= 0);
    struct clock_time clock;
    CLEANUP(error_free) struct error *error = looks_like_clock_time(text) ? parse_clock_time(text, &clock) : NULL;
    if (looks_like_clock_time(text) && !error)
        clock_time_resolve(&clock, 0, NULL);

    CLEANUP(buffer_deinit) struct buffer safe = {0};
    CLEANUP(buffer_deinit) struct buffer shortened = {0};
    escape_terminal(&safe, text);
    assert(!strpbrk(buffer_text(&safe), "\033\r\n\a\b"));
    utf8_shorten(&shortened, buffer_text(&safe), size % 20, (enum shorten)(size % 3));
    assert(utf8_width(buffer_text(&shortened)) <= size % 20);
    return 0;
}
