/* What the files of the public interface share, and what the image's life cycle tells them. */
#pragma once

#include "region/internal_command.h"
#include "runtime/thread.h"

/* Keeps the region and its latest leak scan as they are until api_release(), by making other threads' dumps and resets
 * wait. The thread stays in the program meanwhile. Returns 0 or a negative errno. */
int api_hold(void);
void api_release(void);

/* Runs an internal command about the held region. `path` is what it is to write, or empty; two more words may follow.
 */
int64_t api_run_internal(const char *name, const char *path, const char *second, const char *third,
                         struct region_answer *answer);

/* False if the program's malloc is not the runtime's, and it has noted no block either. */
bool api_sees_heap(void);

/* In the child of a fork. */
void api_after_fork(void);

/* After the scan at exit: lists what is lost on stderr, if no recorder will. The thread is not in a hook. */
void api_report_leaks(void);
