/* Tests the list of recorded processes against what the kernel says of children, so that a descendant which never
 * reached the recorder does not go unnoticed. There are two tests:
 *
 *   - Each child that a recorded process or sonde itself has waited for must have announced itself.
 *   - The CPU time that the kernel has added up for all ended descendants must be that of the recorded processes. This
 *     also finds children that were killed, or that were waited for by a raw system call. */
#pragma once

#include "base/map.h"
#include "record/collector.h"

struct child_accounts {
    /* A parent in another PID namespace knows its children by the pids of that namespace. This counts, for each such
     * pid, the recorded processes that had it and have not been waited for. */
    struct map inner_pids;
    size_t nested_processes; /* likewise, those whose pid in their parent's namespace is not known */

    uint64_t kernel_user_time;         /* of the children that sonde has reaped, with their reaped descendants */
    uint64_t recorded_cpu, unread_cpu; /* of ended processes: what their clocks read, and the most that they can lack */
};

/* Call it for the first image of each process. `parent` is the image that forked it, or NULL. */
void child_accounts_add_process(const struct image *image, const struct image *parent);
void child_accounts_end_image(const struct image *image);

/* Whether a child that ended in another PID namespace was recorded. Each process can answer for only one child. */
bool child_accounts_claim(struct child_accounts *accounts, pid_t inner_pid);

/* Call it once, when every image has ended. */
void child_accounts_compare_cpu(struct recorder *recorder);
