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

/* For each frame, a rank below 8. CHARGE_SITE cuts a stack at the innermost of its best frames. The caller frees it. */
uint8_t *own_rank_frames(const struct recording *recording, const bool *own_frames);

/* For each function, whether people would call it their own. The caller frees it. */
bool *own_functions_find(const struct recording *recording, const char *own_path);

/* For each stack, the stack that remains when it is cut as `charge` says. The caller frees it. */
uint32_t *own_charge_stacks(const struct recording *recording, const bool *own_frames, enum charge charge);

/* Says what the site of a stack was doing: it gives the marker of the wait, or else the outermost named function that
 * the site calls, or else 0. */
uint32_t own_callee(const struct recording *recording, uint32_t stack, uint32_t site);

enum frame_role {
    ROLE_WORK,
    ROLE_STANDARD,         /* a function of the C++ or Rust standard library */
    ROLE_START_UP,         /* if only such frames lie outside it, it merely starts the program or a thread */
    ROLE_RUNTIME_START,    /* it starts Rust's runtime, so whatever lies outside it is start-up too */
    ROLE_INLINED_STANDARD, /* a piece of the C++ or Rust standard library, inlined into its caller */
};

/* For each frame, its enum frame_role. The caller frees it. */
uint8_t *frame_roles_find(const struct recording *recording);
