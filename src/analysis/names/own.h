/* Tells the user's own code from libraries, and finds the frame that each stack is charged to. */
#pragma once

#include "analysis/selection.h"

/* Whether a program or a library came with the system or with a toolchain, judging by its folder. */
bool module_is_installed(const struct module *module);

/* Tells whether a function only starts the program or a thread, and so says nothing about what a stack is for. */
bool function_is_start_up(const struct recording *recording, const struct function *function);

/* For each frame, whether it is the user's own: by module and source path, or by `own_path` if that is not NULL. The
 * caller frees it. */
bool *own_frames_find(const struct recording *recording, const char *own_path);

/* For each stack, the stack that remains when it is cut as `charge` says. The caller frees it. */
uint32_t *own_charge_stacks(const struct recording *recording, const bool *own_frames, enum charge charge);
