#include "analysis/memory/sites.h"

#include "analysis/memory/memory_scope.h"
#include "analysis/profile.h"
#include "analysis/tally.h"
#include "base/map.h"
#include "store/read_memory.h"

struct gathering {
    const struct memory_scope *scope;
    struct sites *sites;
    struct map item_of_line;
};

int64_t site_size_limit(unsigned class)
{
    return class < SITE_SIZE_CLASSES - 1 ? INT64_C(8) << class : UNKNOWN;
}

int64_t site_lifetime_limit(unsigned class)
{
    int64_t limit = 100;
    for (unsigned i = 0; i < class; i++)
        limit *= 10;
    return class < SITE_LIFETIME_CLASSES - 1 ? limit : UNKNOWN;
}

int site_median_class(const int64_t *counts, unsigned class_count)
{
    double total = 0, below = 0;
    for (unsigned class = 0; class < class_count; class ++)
        total += (double)counts[class];
    for (unsigned class = 0; total > 0 && class < class_count; class ++) {
        below += (double)counts[class];
        if (2 * below >= total)
            return (int)class;
    }
    return -1;
}

/* Gives the site to which a stack is charged, or NULL if the selection drops the stack. */
static struct site *site_of(struct gathering *gathering, uint32_t stack)
{
    uint32_t cut = filter_stack(gathering->scope->filter, stack);
    if (!cut)
        return NULL;
    bool added;
    uint64_t *index =
        map_slot(&gathering->item_of_line, stack_frame(gathering->scope->recording, cut)->source_line, &added);
    if (added) {
        *index = gathering->sites->items.count;
        VEC_ADD(&gathering->sites->items)->stack = cut;
    }
    return &gathering->sites->items.items[*index];
}

static void add_profile(struct gathering *gathering, const struct profile *profile)
{
    enum metric metric = profile->metric;
    gathering->sites->is_estimated |= profile->is_estimated;
    if (metric == METRIC_ALLOCS) {
        gathering->sites->allocs = profile->total.value;
        gathering->sites->standing = profile->standing;
    }
    for (size_t i = 0; i < profile->entry_count; i++) {
        struct site *site = site_of(gathering, profile->entries[i].stack);
        if (!site)
            continue;
        struct estimate *sum = metric == METRIC_ALLOCS      ? &site->allocs
                               : metric == METRIC_ALLOCATED ? &site->allocated
                                                            : &site->temporary;
        estimate_add(sum, profile->entries[i].weight);
    }
}

static struct error *add_profiles(struct gathering *gathering)
{
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(filter_create(gathering->scope->recording, &gathering->scope->selection, &filter));
    TRY(filter_require(filter, METRIC_ALLOCS));
    const bool wanted[METRIC_LIMIT] = {[METRIC_ALLOCS] = true, [METRIC_ALLOCATED] = true, [METRIC_TEMPORARY] = true};
    struct profile *profiles[METRIC_LIMIT];
    TRY(profile_read_many(filter, wanted, profiles));
    for (enum metric metric = 0; metric < metric_count(); metric++) {
        if (profiles[metric])
            add_profile(gathering, profiles[metric]);
        profile_destroy(profiles[metric]);
    }
    return NULL;
}

static struct error *add_count(const struct stored_site_count *stored, void *context)
{
    struct gathering *gathering = context;
    const struct recording *recording = gathering->scope->recording;
    if (stored->process >= recording->process_count || !gathering->scope->filter->processes[stored->process])
        return NULL;
    struct site *site = site_of(gathering, recording_stack(recording, stored->stack));
    enum site_slot slot = stored->slot;
    int64_t count = stored->count;
    if (site)
        site->counts[slot] =
            slot == SITE_LONGEST_CHAIN ? MAX(site->counts[slot], count) : wrapping_add(site->counts[slot], count);
    return NULL;
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return a->allocs.value != b->allocs.value ? COMPARE(b->allocs.value, a->allocs.value) : COMPARE(a->stack, b->stack);
}

/* The histograms are kept by stack and not by label, so they hold only for a site whose every block is selected. */
static struct error *narrow_to_labels(struct gathering *gathering)
{
    struct selection unlabelled = gathering->scope->selection;
    unlabelled.label_count = 0;
    CLEANUP(profile_destroy) struct profile *all = NULL;
    TRY(profile_read(gathering->scope->recording, &unlabelled, METRIC_ALLOCS, &all));
    struct sites *sites = gathering->sites;
    CLEANUP(map_deinit) struct map all_of_item = {0};
    for (size_t i = 0; i < all->entry_count; i++) {
        const struct site *site = site_of(gathering, all->entries[i].stack);
        if (site)
            *map_slot(&all_of_item, (uint64_t)(site - sites->items.items), NULL) +=
                (uint64_t)all->entries[i].weight.value;
    }
    size_t kept = 0;
    for (size_t i = 0; i < sites->items.count; i++) {
        struct site site = sites->items.items[i];
        site.is_shared = *map_slot(&all_of_item, i, NULL) != (uint64_t)site.allocs.value;
        if (site.is_shared)
            memset(site.counts, 0, sizeof site.counts);
        if (site.allocs.value)
            sites->items.items[kept++] = site;
    }
    sites->items.count = kept;
    return NULL;
}

static struct error *gather(struct gathering *gathering)
{
    TRY(add_profiles(gathering));
    TRY(read_site_counts(gathering->scope->recording->reader, add_count, gathering));
    return gathering->scope->selection.label_count ? narrow_to_labels(gathering) : NULL;
}

struct error *sites_read(const struct recording *recording, const struct selection *selection, struct sites **out)
{
    struct selection whole = {.include_failed = true, .form = FORM_RECORDED};
    if (selection) {
        whole.process = selection->process;
        whole.process_id = selection->process_id;
        whole.focus = selection->focus;
        whole.ignore = selection->ignore;
        whole.own_path = selection->own_path;
        whole.label_count = selection->label_count;
        memcpy(whole.labels, selection->labels, sizeof whole.labels);
    }
    CLEANUP(memory_scope_deinit) struct memory_scope scope = {0};
    TRY(memory_scope_init(&scope, recording, &whole));
    CLEANUP(sites_destroy) struct sites *sites = xcalloc(1, sizeof *sites);
    struct gathering gathering = {.scope = &scope, .sites = sites};
    struct error *error = gather(&gathering);
    map_deinit(&gathering.item_of_line);
    TRY(error);
    VEC_SORT(&sites->items, compare_sites);
    *out = TAKE(sites);
    return NULL;
}

void sites_destroy(struct sites *sites)
{
    if (sites)
        vec_deinit(&sites->items);
    free(sites);
}
