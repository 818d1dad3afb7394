/* The lines of /proc/PID/maps. Whatever is parsed must read the same once it is printed as the kernel prints it. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "unwind/maps.h"

static char *print(const struct maps_entry *entry)
{
    return xformat("%08" PRIx64 "-%08" PRIx64 " %c%c%c%c %08" PRIx64 " fff:fffff %" PRIu64 " %s", entry->start,
                   entry->end, entry->readable ? 'r' : '-', entry->writable ? 'w' : '-', entry->executable ? 'x' : '-',
                   entry->shared ? 's' : 'p', entry->offset, entry->inode, entry->path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(free) char *text = xstrndup((const char *)data, size);
    struct maps_entry entry, again;
    for (char *rest = text; maps_next(&rest, &entry);) {
        CLEANUP(free) char *line = print(&entry);
        if (entry.start >= entry.end || strchr(entry.path, '\n') || !maps_parse_line(line, &again) ||
            again.path - line > MAPS_LONGEST_PREFIX)
            __builtin_trap();
        CLEANUP(free) char *line_again = print(&again);
        if (strcmp(line, line_again) != 0)
            __builtin_trap();
    }
    return 0;
}
