/* What depends on how the runtime came into the program. linkage.c is for libsonde.so; archive/ has its counterpart for
 * libsonde.a, with a next.c and a dynsym.c of its own. The part about injection is in inject/injection.c. */
#pragma once

#include "region/injection.h"
#include "runtime/runtime.h"

/* The name of an ELF note by which an executable says that it has libsonde.a in it. */
#define LINKAGE_NOTE_NAME "Sonde"

/* Whether an image can start yet. Until then the hooks only forward. */
bool linkage_is_ready(void);

/* dlsym() allocates when it fails, and before glibc 2.34 when it succeeds too. A sanitizer calls it while it is setting
 * up its own versions of libc's functions, and an image cannot start without those. Returns whether a call to the
 * allocator from this address may come from there. If so, the call must be passed on with nothing else done, and the
 * allocator's entries are ready for that. */
bool linkage_defers_to_sanitizer(uintptr_t caller);

/* From the runtime's constructor. */
void linkage_on_load(void);

/* Part of starting the first image, after modules_init(). False if another copy of the runtime does the work. */
bool linkage_begin(void);

/* Whether `sonde attach --inject` loaded the runtime, long after the program had started. */
bool linkage_is_injected(void);

/* Whether it was injected, or opened under SONDE_BINDING_PREFIX. Either way it binds the hooks itself. */
bool linkage_is_late(void);

enum region_binding linkage_binding(void);

/* Whether an injection has told the runtime to do without something. */
bool linkage_is_limited(enum region_injection_limit limit);

/* After the mailbox has been served: withdraws an injected runtime that has nothing left to do. Returns false if that
 * must wait for another call to the allocator. */
struct thread;
bool linkage_settle(struct thread *self, bool is_in_hook);
