#include "store/sources.h"

#define SOURCE_INFO(id, ...) {__VA_ARGS__},
const struct source_info built_in_sources[] = {STORE_SOURCES(SOURCE_INFO, SKIP_ROW, SKIP_ROW)};

#define METRIC_INFO(id, source_id, unit_id, ...) \
    {__VA_ARGS__, .source = SOURCE_##source_id, .unit = METRIC_UNIT_##unit_id},
const struct metric_info built_in_metrics[] = {STORE_SOURCES(SKIP_ROW, SKIP_ROW, METRIC_INFO)};
