#include "analysis/notice_effects.h"

#include "base/text.h"

/* A kind needs a row only if it differs from the default, which is that a warning means missed events and a note
 * means nothing. The kinds of released recordings stay here for ever. */
static const struct {
    const char *kind;
    unsigned effects;
} exceptions[] = {
    {"built-in-allocator", EFFECT_UNSEEN_ALLOCATOR},
    {"loaded-after-allocator", EFFECT_UNSEEN_ALLOCATOR},
    {"unseen-allocator", EFFECT_UNSEEN_ALLOCATOR},
    {"unseen-library", EFFECT_MISSED_EVENTS | EFFECT_MISSED_FREES},
    {"lost-heap-events", EFFECT_MISSED_EVENTS | EFFECT_MISSED_FREES},
    {"unmatched-frees", EFFECT_MISSED_EVENTS},
    {"missed-frees", EFFECT_MISSED_FREES},
    {"heap-switched-off", EFFECT_MISSED_EVENTS | EFFECT_MISSED_FREES | EFFECT_ONLY_UNDER_RUN},
    {"cpu-switched-off", EFFECT_MISSED_EVENTS | EFFECT_ONLY_UNDER_RUN},
    {"blind-scan", EFFECT_MISSED_EVENTS},
    {"incomplete-scan", EFFECT_EITHER_WAY},
    {"unknown-owners", EFFECT_EITHER_WAY},
    {"lost-chunks", EFFECT_MISSED_EVENTS | EFFECT_MISSED_FREES},
    {"damaged-region", EFFECT_EITHER_WAY},
    {"no-runtime", EFFECT_NOTHING_SEEN | EFFECT_NO_RUNTIME},
    {"perf-refused", EFFECT_NOTHING_SEEN},
    {"wall-unavailable", EFFECT_NOTHING_SEEN},
    {"unknown-holders", EFFECT_MISSED_EVENTS},
    {"nothing-recorded", EFFECT_NOTHING_SEEN},
    {"unrecorded-process", EFFECT_MISSED_EVENTS | EFFECT_OF_OTHER_PROCESS},
};

unsigned notice_effects(const struct notice *notice)
{
    for (size_t i = 0; i < COUNT_OF(exceptions); i++)
        if (text_equal(notice->kind, exceptions[i].kind))
            return exceptions[i].effects;
    return notice->is_warning ? EFFECT_MISSED_EVENTS : EFFECT_NONE;
}

/* A scan can find only the blocks that were counted, so whatever bears on the heap bears on its results too.
 * Likewise, locks are found among the waits. */
bool source_bears_on(const char *affects, enum metric metric)
{
    enum source source = metric_info(metric)->source;
    return !affects || text_equal(affects, source_name(source)) ||
           (source_is_of_scan(source) && text_equal(affects, source_name(SOURCE_HEAP))) ||
           (source == SOURCE_LOCKS && text_equal(affects, source_name(SOURCE_WALL)));
}

bool notice_bears_on(const struct notice *notice, enum metric metric)
{
    enum source source = metric_info(metric)->source;
    return source_bears_on(notice->affects, metric) ||
           ((source == SOURCE_MAPPED || source == SOURCE_CALLS) && notice_effects(notice) & EFFECT_NO_RUNTIME);
}
