/* Sorts a process's resident pages by what lies at their addresses, from the text of /proc/PID/smaps. */
#pragma once

#include "region/memory_records.h"
#include "store/ledger.h"

typedef VEC(struct region_range) range_vec;

/* What is known of the process besides its smaps. */
struct address_hints {
    range_vec ranges;      /* in any order; sorted in place */
    VEC(int32_t) segments; /* the SysV ids of its region's chunks */
    int pagemap;           /* its /proc/PID/pagemap; or -1, to use each range's own `resident` */
};

/* Resident bytes. The members from `files` to `other` add up to rss. */
struct residency {
    int64_t rss, swap;
    int64_t files, shared, static_data, stacks, sonde;
    int64_t mappings, large_blocks; /* inside the ranges */
    int64_t arenas;                 /* the rest of the brk heap and of glibc's other arenas */
    int64_t other;                  /* anonymous memory with no mark on it */

    int64_t other_size; /* of the writable addresses that hold `other` */
};

/* Cuts `smaps` into lines. Unless `rollup` is NULL it gets the sum of each field, which saves the kernel a second walk
 * of the page tables: that is smaps_rollup, but for Pss_Anon, Pss_File and Pss_Shmem. */
struct residency residency_from_smaps(char *smaps, struct address_hints *hints, struct ledger_source *rollup);

/* Adds each line "NAME VALUE" or "NAME: VALUE kB" as a field, in bytes. Other lines are skipped. */
void ledger_source_parse(struct ledger_source *source, const char *prefix, const char *text);
