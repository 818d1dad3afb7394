/* The life of a process image: starting its region, at exec or in a fork's child, and noting its end. */
#pragma once

#include "runtime/runtime.h"

/* Starts the image if no one has, whether or not constructors have run. Returns whether it has a region; an image
 * that the launcher does not want has none, and stays dormant. Afterwards `next` can be used in any case. */
bool image_ensure(void);

/* Whether the image has started and has a region. */
bool image_is_live(void);

/* The same, but false in a vfork child, which shares its parent's memory and must change nothing in it. */
bool image_is_own(void);

/* Whether the image is another process's, as in a vfork child, which must then change nothing of the runtime's. */
bool image_is_borrowed(void);

/* Goes on in a new, empty region, with these settings. The other threads must be paused. */
void image_reset(struct region_settings settings);

/* In the child of a fork, if its first hook has not done so already. */
void image_after_fork(void);

/* Notes that the image is about to end, or with REGION_RUNNING that an exec failed. */
void image_set_state(enum region_state state, int exit_code);

/* The last work before exit() or _exit() ends the process. */
void image_exit(int exit_code);

/* For a thread's random numbers: independent of every other thread's and image's, unless SONDE_SEED fixes them. */
uint64_t image_seed(uint32_t thread_serial);
