/* Writes the result of a process's leak scan. A recording keeps only the latest scan of each process. */
#pragma once

#include "store/writer.h"

struct store_leak_scan {
    int64_t time, duration;
    const char *outcome; /* complete, incomplete, listed or failed */
    const char *reason;  /* why it is incomplete or failed */
    bool at_exit;
    uint32_t threads;
};

/* The blocks that one stack allocated and the scan found alike. */
struct store_leak_group {
    uint32_t id; /* from 1 in each scan */
    uint32_t thread, stack;
    const char *kind; /* direct, indirect, reachable or live */
    uint32_t owner;   /* the direct group that holds an indirect one, or 0 */
    uint64_t blocks, bytes;
    const char *suppression; /* the pattern that matched, or NULL */
    const char *entry;       /* the symbol of the function that allocated the blocks */
    bool has_unknown_module;
    uint32_t labels;
};

/* Notes a pattern that was given, whether or not it will match. */
void store_add_leak_suppression(struct store_writer *writer, const char *pattern);

/* Drops the process's previous scan, with its groups, edges and blocks. */
void store_replace_leak_scan(struct store_writer *writer, uint32_t process, const struct store_leak_scan *scan);
void store_add_leak_group(struct store_writer *writer, uint32_t process, const struct store_leak_group *group);
/* A block of the group `holder` points to one of the group `held`. */
void store_add_leak_edge(struct store_writer *writer, uint32_t process, uint32_t holder, uint32_t held);
void store_add_leak_block(struct store_writer *writer, uint32_t process, uint32_t group, uint64_t address,
                          uint64_t size);
