#include "analysis/time/ordered.h"

#include "analysis/time/trail.h"
#include "base/map.h"

/* One thread and stack: what the profile says, what the samples say, and how much of each has been gone through. */
struct account {
    uint32_t thread, stack;
    int64_t total, given;
    double sampled, passed;
};

struct accounts {
    VEC(struct account) items;
    struct map index_of_key;
};

static void accounts_deinit(struct accounts *accounts)
{
    vec_deinit(&accounts->items);
    map_deinit(&accounts->index_of_key);
}
DEFINE_DEINIT(accounts_deinit, struct accounts)

static struct account *account_of(struct accounts *accounts, uint32_t thread, uint32_t stack)
{
    bool is_new;
    uint64_t *index = map_slot(&accounts->index_of_key, map_pair(thread, stack), &is_new);
    if (is_new) {
        *index = accounts->items.count;
        VEC_PUSH(&accounts->items, (struct account){thread, stack});
    }
    return &accounts->items.items[*index];
}

static void scale_to_totals(struct accounts *accounts, sample_vec *samples)
{
    VEC_FOREACH (sample, samples)
        account_of(accounts, sample->thread, sample->stack)->sampled += (double)sample->weight;
    size_t kept = 0;
    VEC_FOREACH (sample, samples) {
        struct account *account = account_of(accounts, sample->thread, sample->stack);
        account->passed += (double)sample->weight;
        if (account->sampled != (double)account->total) {
            double share = account->passed / account->sampled;
            int64_t due = share < 1 ? (int64_t)(share * (double)account->total) : account->total;
            sample->weight = due - account->given;
        }
        account->given = wrapping_add(account->given, sample->weight);
        sample->count = MAX(sample->count, 1);
        if (sample->weight)
            samples->items[kept++] = *sample;
    }
    samples->count = kept;
}

static int by_stack(const void *left, const void *right)
{
    return COMPARE(((const struct account *)left)->stack, ((const struct account *)right)->stack);
}

static void add_untimed(const struct profile *profile, struct accounts *accounts, sample_vec *samples)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) int64_t *ends = xcalloc(recording->thread_count, sizeof *ends);
    VEC_FOREACH (sample, samples)
        ends[sample->thread] = MAX(ends[sample->thread], sample->time);
    VEC_SORT(&accounts->items, by_stack);
    VEC_FOREACH (account, &accounts->items) {
        int64_t time = ends[account->thread] ? ends[account->thread] : profile->since;
        if (account->total && account->sampled <= 0)
            VEC_PUSH(samples, (struct sample){time, account->total, account->thread, .stack = account->stack});
    }
}

struct error *profile_in_time_order(const struct profile *profile, const struct selection *selection, sample_vec *out)
{
    enum sample_kind kind;
    if (metric_sample_kind(profile->metric, &kind)) {
        CLEANUP(filter_destroy) struct filter *filter = NULL;
        TRY(filter_create(profile->recording, selection, &filter));
        struct sample_query query = {.since = profile->since, .until = profile->until};
        TRY(metric_samples_visit(filter, profile->metric, &query, samples_append, out));
    }
    CLEANUP(accounts_deinit) struct accounts accounts = {0};
    for (const struct profile_entry *entry = profile->entries; entry < profile->entries + profile->entry_count;
         entry++) {
        struct account *account = account_of(&accounts, entry->thread, entry->stack);
        account->total = wrapping_add(account->total, entry->weight.value);
    }
    scale_to_totals(&accounts, out);
    add_untimed(profile, &accounts, out);
    samples_sort(out, profile->recording);
    return NULL;
}
