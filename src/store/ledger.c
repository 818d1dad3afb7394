#include "store/ledger.h"

#include "base/text.h"

void ledger_reading_init(struct ledger_reading *reading)
{
#define UNKNOWN_MEMBER(name) .name = UNKNOWN,
    *reading = (struct ledger_reading){.point = {LEDGER_COLUMNS(UNKNOWN_MEMBER)}};
#undef UNKNOWN_MEMBER
}

void ledger_reading_deinit(struct ledger_reading *reading)
{
    for (struct ledger_source *source = reading->sources; source < reading->sources + LEDGER_SOURCES; source++) {
        free(TAKE(source->name));
        free(TAKE(source->reason));
        vec_deinit(&source->fields);
    }
}

const char *ledger_source_key(enum ledger_source_kind kind)
{
    static const char *const keys[LEDGER_SOURCES] = {"smaps_rollup", "allocator", "cgroup"};
    return keys[kind];
}

void ledger_source_add(struct ledger_source *source, const char *name, int64_t value)
{
    struct ledger_field *field = VEC_ADD(&source->fields);
    snprintf(field->name, sizeof field->name, "%s", name);
    field->value = value;
}

int64_t ledger_source_get(const struct ledger_source *source, const char *name)
{
    VEC_FOREACH (field, &source->fields)
        if (text_equal(field->name, name))
            return field->value;
    return UNKNOWN;
}
