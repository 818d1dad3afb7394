/* The standing of a figure: how it relates to what the program really did. This is the one place that tells a zero
 * which means "there was nothing" from a zero which means "Sonde saw nothing". Views show figures through the functions
 * here, and decide nothing about them themselves.
 *
 * The evidence is the recording's notices (see notice_effects.h), what each process recorded, the leak scans and the
 * kernel's CPU clocks. A standing belongs to one metric over one selection, and holds for every part of its total. */
#pragma once

#include "analysis/selection.h"

/* Each kind says less about the truth than the one before it. */
enum standing_kind {
    STANDING_EXACT,
    STANDING_ESTIMATED, /* the true figure lies in a known interval */
    STANDING_PARTIAL,   /* something is known to be missing */
    STANDING_UNKNOWN,   /* there is no figure, and a view must not show one */
};

enum {
    STANDING_TEXT_SIZE = 512
};

/* It owns no memory, so it can be copied. Its text may hold the program's names, and needs escaping. */
struct standing {
    enum metric metric;
    enum standing_kind kind;
    bool is_sampled;
    bool may_be_high;  /* the true figure may be lower, by an amount that is not known */
    int64_t shortfall; /* the true figure may be higher by at most this much; UNKNOWN if there is no such limit */

    /* These describe the gravest flaw. The cause is NULL, and the texts are empty, if there is none. */
    const char *cause;               /* a stable word, such as the kind of a notice */
    bool is_warning;                 /* it should be said even to a user who asked for quiet */
    char reason[STANDING_TEXT_SIZE]; /* a clause that says what is missing */
    char remedy[STANDING_TEXT_SIZE]; /* a clause that says what to do; may be empty */

    /* How many pids, and how many images of them, the figure covers. */
    uint32_t process_count, image_count;
};

static inline bool standing_may_be_low(const struct standing *standing)
{
    return standing->shortfall != 0;
}

/* Tells whether the figure is partial or unknown, so that no clean verdict may rest on it. */
static inline bool standing_is_flawed(const struct standing *standing)
{
    return standing->kind >= STANDING_PARTIAL;
}

/* Judges a metric from the outline of the recording alone. A profile's own `standing` also weighs its figures against
 * the kernel's clocks, so prefer that where there is a profile. */
struct standing standing_of(const struct filter *filter, enum metric metric);

struct profile;

/* Sets the standing of a profile that has just been read through `filter`. */
struct error *standing_assign(struct profile *profile, const struct filter *filter);

/* Gives the standing that a profile of the metric would have. A metric that was not recorded is unknown, and no error.
 * `selection` may be NULL. */
struct error *standing_read(const struct recording *recording, const struct selection *selection, enum metric metric,
                            struct standing *out);

/* Judges each selected process on its own, in one pass over the evidence. */
typedef void standing_visit_fn(uint32_t process, const struct standing *standing, void *context);
void standing_of_each_process(const struct filter *filter, enum metric metric, standing_visit_fn *visit, void *context);

/* Makes a standing partial, because a part of the figure of unknown size is missing. This becomes the flaw that the
 * standing describes. `cause` must outlive it, and the format gives the reason. */
void standing_add_gap(struct standing *standing, const char *cause, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);

/* Adjusts the standing of a sampled metric for a total that was counted exactly. */
static inline void standing_drop_sampling(struct standing *standing)
{
    standing->is_sampled = false;
    if (standing->kind == STANDING_ESTIMATED && !standing->shortfall)
        standing->kind = STANDING_EXACT;
}

/* Gives the range in which the true figure lies, with 95% confidence if it is sampled. An end that nothing limits is
 * UNKNOWN. */
struct interval standing_interval(const struct standing *standing, struct estimate figure);
