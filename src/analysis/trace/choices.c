#include "analysis/trace/choices.h"

#include "base/text.h"
#include "store/read_trace.h"

static const char *keep(struct choices *choices, const char *text)
{
    return text ? intern_text(&choices->strings, text) : NULL;
}

static struct error *add_choice(const struct trace_choice *choice, void *context)
{
    struct choices *choices = context;
    VEC_PUSH(&choices->items, (struct trace_choice){keep(choices, choice->module), keep(choices, choice->name),
                                                    keep(choices, choice->symbol), choice->address, choice->outcome,
                                                    keep(choices, choice->reason)});
    choices->counts[choice->outcome]++;
    return NULL;
}

struct error *choices_read(const struct recording *recording, struct choices *out)
{
    *out = (struct choices){0};
    return read_trace_choices(recording->reader, add_choice, out);
}

void choices_deinit(struct choices *choices)
{
    vec_deinit(&choices->items);
    interner_deinit(&choices->strings);
}

const struct trace_choice *choices_find(const struct choices *choices, const char *name)
{
    size_t at = 0;
    for (size_t high = choices->items.count; at < high;) {
        size_t middle = at + (high - at) / 2;
        if (strcmp(choices->items.items[middle].name, name) < 0)
            at = middle + 1;
        else
            high = middle;
    }
    const struct trace_choice *worst = NULL;
    for (; at < choices->items.count && text_equal(choices->items.items[at].name, name); at++)
        if (!worst || choices->items.items[at].outcome > worst->outcome)
            worst = &choices->items.items[at];
    return worst;
}

const char *choice_outcome_name(enum choice_outcome outcome)
{
    static const char *const names[] = {"traced", "partial", "shared", "refused"};
    return names[outcome];
}
