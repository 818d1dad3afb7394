#include "cli/record/event_options.h"

#include "base/text.h"
#include "base/units.h"

#define MAX_PERIOD INT64_C(1000000000000)

static struct error *parse_event(const char *text, struct event_setting *out)
{
    CLEANUP(free) char *name = xstrdup(text);
    char *colon = strchr(name, ':');
    if (colon)
        *colon = '\0';
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    int64_t index, period = 0;
    TRY(choice_parse("event", text_trim(name), EVENT_NAMES, &index));
    if (colon)
        TRY(error_wrap(parse_count(colon + 1, &period), "the period of --event %s", text));
    if (colon && (period < 1 || period > MAX_PERIOD))
        return error_hint(error_new(STATUS_USAGE, "--event %s: the period must be from 1 to a trillion", text),
                          "With page-faults:100, one fault in a hundred is sampled.");
    *out = (struct event_setting){SOURCE_PAGE_FAULTS + (enum source)index, (uint64_t)period};
    return NULL;
}

/* Of an event that is given twice, the last counts. */
struct error *event_options_read(const struct invocation *invocation, struct event_settings *out)
{
    const char *text;
    for (size_t at = 0; (text = option_next(invocation, "event", &at));) {
        struct event_setting event = {0};
        TRY(parse_event(text, &event));
        size_t place = 0;
        while (place < out->count && out->items[place].source != event.source)
            place++;
        out->items[place] = event;
        out->count = MAX(out->count, place + 1);
    }
    return NULL;
}
