#include "record/pages/labels.h"

#include "base/text.h"
#include "region/labels.h"
#include "store/write_labels.h"

union label_record {
    struct region_record record;
    struct region_text set;
    struct region_labelled_phase phase;
    _Alignas(REGION_REF_UNIT) char bytes[REGION_PAGE_SIZE];
};

static void report_merged_values(struct image *image, const char *key)
{
    static const struct store_notice notice = {"merged-labels",
                                               .remedy = "give it fewer values, such as a route in place of a URL"};
    recorder_notice(image->recorder, image, &notice,
                    "the label %s passed the limit of %d values, or of %d combinations, so the rest count as %s", key,
                    REGION_LABEL_VALUES, REGION_LABEL_SETS, REGION_OTHER_VALUE);
}

static uint32_t save_set(struct image *image, region_ref ref)
{
    union label_record copy;
    if (!pages_copy_record(image, ref, &copy.record) || copy.record.kind != REGION_RECORD_LABELS)
        return 0;
    const char *texts[2 * REGION_LABEL_KEYS], *at = copy.set.text, *end = copy.bytes + copy.record.size;
    size_t count = 0;
    for (; count < REGION_LABEL_KEYS && at < end && *at; count++) {
        const char *key = texts[2 * count] = at, *value = texts[2 * count + 1] = at + strlen(at) + 1;
        at = value + strlen(value) + 1;
        if (text_equal(value, REGION_OTHER_VALUE))
            report_merged_values(image, key);
    }
    return store_label_set(image->store, texts, count);
}

uint32_t image_labels(struct image *image, region_ref ref)
{
    uint64_t id = 0;
    if (!ref || map_get(&image->labels_of_ref, ref, &id))
        return (uint32_t)id;
    if ((id = save_set(image, ref)))
        map_put(&image->labels_of_ref, ref, id);
    return (uint32_t)id;
}

void labels_resolve_context(struct image *image, uint32_t context, struct store_key *key)
{
    uint32_t phase = context;
    region_ref labels = 0;
    if (context & REGION_CONTEXT_LABELLED) {
        region_ref ref = context & ~REGION_CONTEXT_LABELLED;
        const struct region_labelled_phase *record = image_resolve(image, ref, sizeof *record);
        bool has_phase = record && record->record.kind == REGION_RECORD_LABELLED_PHASE;
        phase = has_phase ? record->phase : 0;
        labels = has_phase ? record->labels : ref;
    }
    key->phase = image_phase(image, phase, key->thread);
    key->labels = image_labels(image, labels);
}
