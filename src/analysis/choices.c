#include "analysis/choices.h"

#include <inttypes.h>
#include <string.h>

#include "store/unknown.h"

void choices_offer(struct choices *choices, const char *name, int64_t number)
{
    for (size_t i = 0; i < choices->count; i++)
        if (strcmp(choices->names[i], name) == 0)
            return;
    if (choices->count == MAX_CHOICES) {
        choices->has_more = true;
        return;
    }
    buffer_printf(&choices->text, "%s%.64s", choices->count ? ", " : "", name);
    if (number != UNKNOWN)
        buffer_printf(&choices->text, " (%" PRId64 ")", number);
    choices->names[choices->count++] = name;
}

struct error *choices_no_match(struct choices *choices, const char *what, const char *pattern)
{
    struct error *error = error_new(STATUS_FAILED, "no %s matches '%s'", what, pattern);
    error = error_hint(error, "The recording has %s%s.", choices->count ? choices->text.data : "none",
                       choices->has_more ? " and more" : "");
    buffer_deinit(&choices->text);
    return error;
}
