/* The life of a runtime that `sonde attach --inject` has loaded into a running process.
 *
 * It is bound while the program's calls reach the hooks, and withdrawn otherwise. It withdraws as soon as nothing is on
 * and no sonde has the lease, so a sonde that was killed leaves nothing behind. It is never unloaded, because a thread
 * may be inside a hook, or may have kept a hook's address. The functions that the rest of the runtime calls are those
 * of linkage.h. */
#pragma once

#include "region/injection.h"
#include "runtime/runtime.h"

/* The library's entry point. It runs on a thread that Sonde has stopped at a safe place, with its signals blocked. */
long injection_entry(const struct region_injection *request);

/* For the library's constructor, under which dlopen() holds the loader's lock. If the program has opened the library
 * under SONDE_BINDING_PREFIX, this binds the hooks for good. */
void injection_bind_if_asked(void);
