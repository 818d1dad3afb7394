/* Reads what the leak scans found. Ids of processes, threads and stacks are given as they are in the file, which may be
 * newer than the caller's outline, so the caller checks them. Text is valid during the visit. */
#pragma once

#include "store/reader.h"

enum leak_kind {
    LEAK_DIRECT,
    LEAK_INDIRECT,
    LEAK_REACHABLE,
    LEAK_LIVE, /* no scan ran, so it is not known whether these are lost */
    LEAK_KINDS,
};

/* "direct", "indirect", "reachable" or "live". */
const char *leak_kind_name(enum leak_kind kind);

/* The blocks of one process that share a thread, a stack and a kind. */
struct stored_leak_group {
    uint64_t thread;
    int64_t stack;
    enum leak_kind kind;
    uint32_t owner; /* the number of the direct group that holds an indirect one, or 0 */
    int64_t blocks, bytes;
    const char *suppression; /* the pattern that hides it, or NULL */
    const char *entry;       /* the symbol of the function that allocated the blocks; NULL in format 1 */
    bool has_unknown_module; /* a frame of its stack lay in no loaded module at the time of the scan */
    uint64_t labels;         /* not checked */
};

/* Visits a process's groups in the order of their numbers, which count from 1 without gaps. */
typedef struct error *leak_group_fn(const struct stored_leak_group *group, void *context);
struct error *read_leak_groups(struct reader *reader, uint32_t process, leak_group_fn *visit, void *context);

/* Visits each pair of lost groups in which a block of `holder` points to a block of `held`. */
typedef struct error *leak_edge_fn(uint64_t holder, uint64_t held, void *context);
struct error *read_leak_edges(struct reader *reader, uint32_t process, leak_edge_fn *visit, void *context);

struct stored_leak_block {
    uint32_t process, group;
    uint64_t address;
    int64_t size;
};

typedef struct error *leak_block_fn(const struct stored_leak_block *block, void *context);
struct error *read_leak_blocks(struct reader *reader, leak_block_fn *visit, void *context);

/* Visits every suppression that was given while recording, whether it matched or not. */
typedef struct error *leak_suppression_fn(const char *pattern, void *context);
struct error *read_leak_suppressions(struct reader *reader, leak_suppression_fn *visit, void *context);
