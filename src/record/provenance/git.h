/* Asks git, beside the program, for the working folder's commit and whether tracked files differ from it. */
#pragma once

#include "record/recorder.h"

struct git_probe;

/* NULL outside a repository. The answer goes into the provenance when it comes. */
struct git_probe *git_probe_start(struct recorder *recorder);

/* 0 if git is not running. This and the next two accept NULL. */
pid_t git_probe_pid(const struct git_probe *probe);

/* Waits briefly for the answer; in a tree too large for that, settles for the commit.  */
void git_probe_finish(struct git_probe *probe);
void git_probe_destroy(struct git_probe *probe);
