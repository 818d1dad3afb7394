#include "analysis/labels/labels.h"

#include <fnmatch.h>

#include "analysis/choices.h"
#include "base/map.h"
#include "base/text.h"

/* The runtime gives this value to a key that has had too many. */
#define MERGED_VALUE "[other]"

struct error *selection_add_label(struct selection *selection, const char *pattern)
{
    if (!strchr(pattern, '=') || *pattern == '=')
        return error_hint(error_new(STATUS_USAGE, "'%s' does not select a label", pattern),
                          "Write KEY=GLOB, such as 'route=/api/*'. KEY= selects the work without that label.");
    if (selection->label_count == COUNT_OF(selection->labels))
        return error_hint(error_new(STATUS_USAGE, "at most %zu labels can be selected", COUNT_OF(selection->labels)),
                          "A glob such as 'route=/api/*' selects several values.");
    selection->labels[selection->label_count++] = pattern;
    return NULL;
}

void selection_drop_key(struct selection *selection, const char *pattern)
{
    size_t kept = 0;
    for (size_t i = 0; i < selection->label_count; i++)
        if (strncmp(selection->labels[i], pattern, strcspn(pattern, "=") + 1) != 0)
            selection->labels[kept++] = selection->labels[i];
    selection->label_count = kept;
}

bool metric_has_labels(enum metric metric)
{
    enum source source = metric_info(metric)->source;
    return source == SOURCE_CPU || source == SOURCE_WALL || source == SOURCE_HEAP || source_is_of_scan(source) ||
           source == SOURCE_MAPPED;
}

uint32_t label_of_set(const struct recording *recording, uint32_t set, const char *key)
{
    const struct label_set *labels = &recording->label_sets[set];
    for (uint32_t id = labels->first; id < labels->first + labels->count; id++)
        if (text_equal(recording->labels[id].key, key))
            return id;
    return 0;
}

uint32_t *labels_first_equal(const struct recording *recording, const char *key)
{
    uint32_t *firsts = xcalloc(recording->label_set_count, sizeof *firsts);
    CLEANUP(map_deinit) struct map by_value = {0};
    for (uint32_t set = 1; set < recording->label_set_count; set++) {
        uint32_t label = label_of_set(recording, set, key);
        if (!label)
            continue;
        uint64_t *first = map_slot(&by_value, (uintptr_t)recording->labels[label].value, NULL); /* it is interned */
        *first = *first ? *first : label;
        firsts[set] = (uint32_t)*first;
    }
    return firsts;
}

static int compare_texts(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void labels_list_keys(const struct recording *recording, label_key_vec *out)
{
    CLEANUP(map_deinit) struct map seen = {0};
    for (uint32_t id = 1; id < recording->label_count; id++) {
        bool is_new;
        map_slot(&seen, (uintptr_t)recording->labels[id].key, &is_new);
        if (is_new)
            VEC_PUSH(out, recording->labels[id].key);
    }
    VEC_SORT(out, compare_texts);
}

/* ---- Selecting ---- */

static struct error *require_key(const struct recording *recording, const char *key)
{
    for (uint32_t id = 1; id < recording->label_count; id++)
        if (text_equal(recording->labels[id].key, key))
            return NULL;
    if (recording->label_count == 1)
        return error_hint(error_new(STATUS_FAILED, "%s has no labels", recording->path),
                          "A program gives them with sonde_label_set(), or with sonde::label() in Rust.");
    struct choices choices = {0};
    for (uint32_t id = 1; id < recording->label_count; id++)
        choices_offer(&choices, recording->labels[id].key, UNKNOWN);
    return choices_no_match(&choices, "label's key", key);
}

/* Work without the label has the value "", which only the empty glob matches. */
static bool value_matches(const char *glob, const char *value)
{
    return text_equal(glob, value) || (*value && fnmatch(glob, value, 0) == 0);
}

static struct error *no_such_value(const struct recording *recording, const char *key, const char *pattern)
{
    struct choices choices = {0};
    for (uint32_t id = 1; id < recording->label_count && !choices.has_more; id++)
        if (text_equal(recording->labels[id].key, key))
            choices_offer(&choices, recording->labels[id].value, UNKNOWN);
    return choices_no_match(&choices, "label", pattern);
}

/* Keeps the sets that match any of the patterns with the key of this one. */
static struct error *select_key(struct filter *filter, const char *pattern)
{
    const struct recording *recording = filter->recording;
    const struct selection *selection = &filter->selection;
    size_t key_length = strcspn(pattern, "=");
    CLEANUP(free) char *key = xstrndup(pattern, key_length);
    TRY(require_key(recording, key));
    bool is_used = false;
    for (uint32_t set = 0; set < recording->label_set_count; set++) {
        const struct label *label = &recording->labels[label_of_set(recording, set, key)];
        bool matches = false;
        for (size_t i = 0; i < selection->label_count && !matches; i++)
            matches = strncmp(selection->labels[i], pattern, key_length + 1) == 0 &&
                      value_matches(selection->labels[i] + key_length + 1, label->value);
        filter->label_sets[set] &= matches;
        is_used |= matches;
        if (!matches && pattern[key_length + 1] && text_equal(label->value, MERGED_VALUE))
            filter->merged_key = label->key;
    }
    return is_used ? NULL : no_such_value(recording, key, pattern);
}

struct error *labels_select(struct filter *filter)
{
    const struct selection *selection = &filter->selection;
    size_t size = filter->recording->label_set_count * sizeof(bool);
    filter->label_sets = memset(xmalloc(size), true, size);
    if (selection->by_label)
        TRY(require_key(filter->recording, selection->by_label));
    for (size_t i = 0; i < selection->label_count; i++)
        TRY(select_key(filter, selection->labels[i]));
    return NULL;
}

bool labels_were_refused(const struct filter *filter)
{
    const struct recording *recording = filter->recording;
    for (uint32_t id = 1; id < recording->notice_count; id++)
        if (text_equal(recording->notices[id].kind, "lost-labels") && filter->processes[recording->notices[id].process])
            return true;
    return false;
}
