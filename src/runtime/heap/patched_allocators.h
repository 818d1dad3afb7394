/* Takes in the allocators that the recorder has found in a module, by patching their entries, and lets go of them when
 * their library is unloaded. */
#pragma once

#include "region/plans.h"
#include "runtime/heap/allocator.h"
#include "runtime/os/loaded_object.h"

/* Carries out a plan, or notes why that cannot be done. The conditions of patcher_apply() hold. `is_late` says that the
 * module was opened after the program had started. */
void patched_allocators_add(const struct loaded_object *module, const struct region_allocator_plan *plan, bool is_late);

/* Tells the recorder which allocators are in use, and which could not be patched. Call it for each new region and after
 * each library. The thread must be THREAD_BUSY. */
void patched_allocators_publish(bool is_new_region);

/* From a hook, before the first call to one of the allocator's entries. */
void patched_allocators_note_use(struct allocator *allocator);

/* These two enclose a call to dlclose(). */
void patched_allocators_before_unload(void);
void patched_allocators_after_unload(void);

/* Lets go of any allocator that was loaded at this address earlier. */
void patched_allocators_forget(uintptr_t module_start);

/* Between these two, an allocator for which allocator_can_be_asked() is true will not be unloaded. */
void patched_allocators_hold(void);
void patched_allocators_release(void);

/* Whether the runtime may call the allocator's own functions: the program uses it, and it is not being unloaded. */
bool allocator_can_be_asked(const struct allocator *allocator);

/* In the child of a fork, where the other threads are gone. */
void patched_allocators_after_fork(void);
