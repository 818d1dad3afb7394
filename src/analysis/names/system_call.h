/* Keeps the time of a system call with the function that the program called.
 *
 * From glibc 2.41 on, read(), write() and every other call that pthread_cancel() can interrupt go through one shared
 * function, which holds the system call instruction. All of their time in the kernel would be listed under that one
 * name, or under one bare address. So such frames are left out of stacks, and `read` is the leaf on every system. */
#pragma once

#include "analysis/recording.h"

enum system_call_role {
    SYSTEM_CALL_NONE,
    SYSTEM_CALL_ENTRY,   /* a public function that does nothing but make one system call, such as read() */
    SYSTEM_CALL_SHARED,  /* by its name, a part of the shared path into the kernel */
    SYSTEM_CALL_UNNAMED, /* a function of the C library that has no name without debug information */
};

enum system_call_role system_call_role(const struct function *function, const struct module *module);

/* Whether a frame is left out when its caller lies in the same module. An unnamed function is recognised by its caller
 * alone, so this needs no knowledge of glibc's insides when it has no debug information. */
static inline bool system_call_hides(enum system_call_role caller, enum system_call_role callee)
{
    return callee == SYSTEM_CALL_SHARED || (callee == SYSTEM_CALL_UNNAMED && caller == SYSTEM_CALL_ENTRY);
}
