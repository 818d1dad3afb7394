/* The text of smaps, which an exiting program supplies, and the texts that locate a cgroup. */
#include "record/memory/ledger_cgroup.h"
#include "record/memory/ledger_split.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free) char *text = xstrndup((const char *)data, size);
    CLEANUP(cgroup_deinit) struct cgroup cgroup;
    error_free(cgroup_locate(text, text, &cgroup));

    struct address_hints hints = {.pagemap = -1};
    VEC_PUSH(&hints.ranges, (struct region_range){0x1000, 0x9000, 0x2000, REGION_RANGE_MAPPING});
    VEC_PUSH(&hints.ranges, (struct region_range){0x8010, 0xffff0, REGION_RESIDENT_UNKNOWN, REGION_RANGE_LARGE_BLOCK});
    CLEANUP(ledger_reading_deinit) struct ledger_reading reading;
    ledger_reading_init(&reading);
    struct residency pages = residency_from_smaps(text, &hints, &reading.sources[LEDGER_SMAPS_ROLLUP]);
    vec_deinit(&hints.ranges);
    ledger_split(&pages, &(struct heap_facts){.live = 1 << 20, .is_whole = true, .sees_mappings = true}, &reading);

#define ADD(name) +known_or_zero(reading.point.name) /* NOLINT(bugprone-macro-parentheses) */
    if (0 LEDGER_ROW_COLUMNS(ADD) != reading.point.rss)
        __builtin_trap();
    return 0;
}
