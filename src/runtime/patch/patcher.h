/* Redirects functions of the program to hooks, by carrying out the patches that the tool side has planned.
 *
 * A patched function jumps to a stub, which hands a context to the hook and jumps there. So the hook sees the
 * function's own caller as its caller. The stubs and the trampolines lie in a mapping near the module. */
#pragma once

#include "region/patch.h"
#include "runtime/os/loaded_object.h"

/* How a hook is given its context. */
enum patch_passing {
    /* For a hook in C, in place of a function that has at most five arguments. */
    PATCH_IN_SIXTH_ARGUMENT,
    /* No argument is touched. On x86-64 the context is in r11, whose old value lies just below the stack pointer. On
     * AArch64 it is in x17, and x16 is overwritten as a linker's stub may do. */
    PATCH_IN_SCRATCH_REGISTER,
};

/* In an injected runtime, this lets the owner of a patch keep it out while others go in. */
struct patch_choice {
    bool is_wanted; /* The owner sets this. */
    bool is_in;
};

struct patch_hook {
    const struct region_patch *patch;
    void (*function)(void);
    const void *context;
    enum patch_passing passing;
    void **original; /* This is set to the trampoline, before the hook can be entered. */
    /* Usually NULL. A patch that has a choice is also left out alone if it cannot be made in a running process, and its
     * `original` is then not set. */
    struct patch_choice *choice;
};

enum patch_result {
    PATCH_DONE,
    PATCH_OTHER_CODE, /* The code in memory is not what the file holds, as when a debugger has set a breakpoint. */
    PATCH_NO_ROOM,    /* No memory could be mapped within reach of the module. */
    PATCH_FORBIDDEN,  /* The kernel does not let the process change its code. */
    PATCH_NOT_WHILE_RUNNING, /* Some function cannot be redirected safely while other threads may be in it. */
    PATCH_SHADOW_STACK,      /* A patch would not work with the shadow stack that the process uses. */
};

/* Applies all of the patches to one module, or leaves it untouched. No other thread may be running these functions or
 * patching, and signals must be blocked. */
enum patch_result patcher_apply(const struct loaded_object *module, const struct patch_hook *hooks, size_t count);

/* In an injected runtime, other threads may be running the functions, and patcher_apply() only prepares the patches
 * (live_jump.h). This puts all of them in, or takes them out again. It returns false if any could not be changed. */
bool patcher_switch(bool is_on);

/* Whether any patch without a choice has been applied or prepared. */
bool patcher_has_patches(void);

/* Whether one patch fits the code in memory. patcher_apply() asks this of each. */
enum patch_result patcher_check(const struct loaded_object *module, const struct region_patch *patch);

/* The reason, as a clause for the user. */
const char *patch_result_text(enum patch_result result);

/* Frees the stubs and trampolines of the module that started at this address, once it has been unloaded. */
void patcher_forget(uintptr_t module_start);

/* For an address in a stub or a trampoline, the address in the patched function at which the stack is in the same
 * state. Any other address is returned as it is. */
uintptr_t patcher_original_address(uintptr_t address);
