#include "analysis/callees.h"

#include "analysis/names/own.h"
#include "analysis/shape.h"
#include "base/map.h"

uint32_t *profile_cut_at_sites(struct profile *profile, const struct filter *filter, enum group_by by)
{
    const struct recording *recording = profile->recording;
    CLEANUP(group_keys_deinit) struct group_keys keys;
    group_keys_init(&keys, recording, by);
    CLEANUP(free) uint64_t *sums = xcalloc(keys.count, sizeof *sums);
    CLEANUP(map_deinit) struct map weights = {0};
    for (struct profile_entry *entry = profile->entries; entry < profile->entries + profile->entry_count; entry++) {
        uint32_t stack = stack_shaped(recording, entry->stack);
        uint32_t callee = own_callee(recording, stack, filter->charged[stack]);
        entry->stack = filter_stack(filter, entry->stack);
        uint32_t key = group_key_of_entry(&keys, entry);
        sums[key] += magnitude(entry->weight.value);
        *map_slot(&weights, map_pair(key, recording->functions[callee].name_id), NULL) +=
            magnitude(entry->weight.value);
    }
    uint32_t *callees = xcalloc(keys.count, sizeof *callees);
    struct map_entry pair;
    for (size_t at = 0; map_next(&weights, &at, &pair);)
        if (pair.value > sums[pair.key >> 32] / 2)
            callees[pair.key >> 32] = (uint32_t)pair.key;
    return callees;
}
