/* Finds the processes that descend from the launched program, by reading /proc.
 *
 * Sonde adopts every orphan below it. Usually all of them are the program's. They need not be if sonde already had
 * children when it started, as after `server & exec sonde run ...`, or if it is the first process of a container. An
 * orphan then counts as the program's only if there is evidence for that: it has been seen below the program, it is
 * being recorded, or its environment holds this recording's invitation. */
#pragma once

#include "base/map.h"
#include "base/pidfd.h"
#include "base/vec.h"
#include "record/recorder.h"

struct descendants {
    pid_t program;
    const struct recorder *recorder;
    const char *invitation; /* text that is in the program's environment, and in no other's */

    bool adopts_others; /* an orphan may come from outside the program */
    struct map others;  /* the pids of children that are not the program's */
    struct map seen;    /* from the pid of each descendant in the latest list to its start time */
};

typedef VEC(struct process_stat) descendant_vec;

/* Call this before the program is forked, and fill in the first three members afterwards. */
void descendants_init(struct descendants *descendants);
void descendants_deinit(struct descendants *descendants);

/* Lists the program and its descendants, each before its children. The list is empty if there is no /proc. */
descendant_vec descendants_list(struct descendants *descendants);

/* Whether a child of this process, which may be a zombie, is the program or one of its orphans. */
bool descendants_include_child(const struct descendants *descendants, pid_t child);

/* Adds the children of any process to a set of pids. */
void descendants_add_children(pid_t parent, struct map *pids);
