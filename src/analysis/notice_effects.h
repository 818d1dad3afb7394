/* What each kind of notice does to the figures that it affects. standing.h draws the conclusions. */
#pragma once

#include "analysis/recording.h"

/* These are bits, and a notice may have several. */
enum notice_effect {
    EFFECT_NONE = 0,
    EFFECT_MISSED_EVENTS = 1 << 0,    /* events went uncounted, so figures may be too low */
    EFFECT_MISSED_FREES = 1 << 1,     /* frees went uncounted, so what looks live or lost may be too high */
    EFFECT_EITHER_WAY = 1 << 2,       /* any figure may be too low or too high */
    EFFECT_NOTHING_SEEN = 1 << 3,     /* the source recorded nothing at all */
    EFFECT_UNSEEN_ALLOCATOR = 1 << 4, /* some or all of the heap belongs to an allocator that Sonde does not see */
    EFFECT_OF_OTHER_PROCESS = 1 << 5, /* what is missing belongs to a process that is not in the recording */
    EFFECT_ONLY_UNDER_RUN = 1 << 6,   /* outside `sonde run`, the gap is how the user chose what to measure */
    EFFECT_NO_RUNTIME = 1 << 7,       /* mappings and calls, which need the runtime too, are affected as well */
};

/* Gives the bits of enum notice_effect. */
unsigned notice_effects(const struct notice *notice);

/* Tells whether something that affects the named source bears on a metric. NULL stands for every source. */
bool source_bears_on(const char *affects, enum metric metric);
bool notice_bears_on(const struct notice *notice, enum metric metric);
