/* A perf map, fed in two pieces with a search between them. */
#include <string.h>
#include <unistd.h>

#include "symbols/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct perf_map *map = perf_map_create(getpid(), 0);
    perf_map_feed(map, (const char *)data, size / 2);
    perf_map_find(map, size);
    perf_map_feed(map, (const char *)data + size / 2, size - size / 2);
    for (uint64_t address = 1; address; address <<= 1) {
        const char *name = perf_map_find(map, address);
        if (name && (!*name || strchr(name, '\n')))
            __builtin_trap();
    }
    perf_map_destroy(map);
    return 0;
}
