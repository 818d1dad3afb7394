/* Names code made at run time, from the /tmp/perf-PID.map that a JIT compiler writes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct perf_map;

/* `pid` is as this process sees it. Call it while the process lives, if possible: its owner, its /tmp and its pid in
 * its own namespace are noted now. The file need not exist yet. A map last written before `started` (Unix time in ns,
 * or 0) was left by an earlier process with the same pid, and is ignored. */
struct perf_map *perf_map_create(pid_t pid, int64_t started);
void perf_map_destroy(struct perf_map *map); /* accepts NULL */

/* Reads what was appended since the last call. Only a regular file of the process's user, or of root, is read. */
void perf_map_refresh(struct perf_map *map);

/* Takes the next bytes of a map. Lines may be split between calls; malformed ones are skipped. */
void perf_map_feed(struct perf_map *map, const char *text, size_t size);

/* The name of the latest entry that covers a run-time address, or NULL. It lasts as long as the map. */
const char *perf_map_find(struct perf_map *map, uint64_t address);
