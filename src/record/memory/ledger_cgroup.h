/* Finds a process's memory cgroup, of version 1 or 2, and reads its usage, its limit and its count of OOM kills. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "store/ledger.h"

struct cgroup {
    char *directory;
    size_t mount_length; /* of the part of `directory` that is the mount point */
    bool is_v2;
};

/* Finds the cgroup from the texts of /proc/PID/cgroup and of the reader's own mountinfo. */
struct error *cgroup_locate(const char *membership, const char *mountinfo, struct cgroup *out);
struct error *cgroup_of_process(pid_t pid, struct cgroup *out);
void cgroup_deinit(struct cgroup *cgroup);
DEFINE_DEINIT(cgroup_deinit, struct cgroup)

/* Fills the reading's cgroup figures and its source, or the source's reason. */
void cgroup_read(const struct cgroup *cgroup, struct ledger_reading *reading);

/* Returns the bytes in use, which takes one small read, or UNKNOWN if that fails. */
int64_t cgroup_usage(const struct cgroup *cgroup);
