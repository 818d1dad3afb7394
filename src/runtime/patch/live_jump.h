/* Makes a function jump to its stub while other threads may be running it.
 *
 * A jump takes five bytes, and a thread may be paused between any two instructions within them. So only the function's
 * first instruction is overwritten, by one atomic store, and the following ones stay as they are. If the first is too
 * short, their bytes serve as the rest of the jump's distance, and a landing that leads on to the stub is mapped
 * wherever that distance points. For example, 55 48 89 e5 41 (push %rbp; mov %rsp,%rbp; ...) becomes e9 48 89 e5 41,
 * which jumps 0x41e58948 bytes ahead. A thread that is already past the first byte runs on in unchanged code. */
#pragma once

#include "runtime/patch/patcher.h"

/* The aligned word that holds the first instruction, with its value for each state. */
struct live_jump {
    uintptr_t word, original, patched;
};

enum {
    MOST_LANDING_PAGES = 512,
    LIVE_JUMP_SPAN = 12, /* A jump may rely on this many bytes of its function staying as they are. */
};

/* The pages that have been mapped for the landings of one module. Zeroed, this is empty. */
struct landings {
    uintptr_t pages[MOST_LANDING_PAGES];
    size_t count;
};

/* Works the jump out and maps its landing, but changes no code. Returns false if no landing can be placed. */
bool live_jump_plan(struct live_jump *jump, const struct loaded_object *module, const struct region_patch *patch,
                    uintptr_t stub, struct landings *landings);

/* Makes the landings executable if they are to be kept, and unmaps them otherwise. Returns whether they are usable. */
bool landings_finish(struct landings *landings, bool keeps);
