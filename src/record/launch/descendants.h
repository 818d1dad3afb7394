/* The processes below this one, by /proc. Without its `children` files there appear to be none. */
#pragma once

#include <sys/types.h>

#include "base/map.h"

/* Adds the children of `parent` to a set of pids. */
void descendants_add_children(pid_t parent, struct map *pids);

/* Adds every descendant of this process, but for the children in `excluded` and theirs. */
void descendants_add_all(const struct map *excluded, struct map *pids);
