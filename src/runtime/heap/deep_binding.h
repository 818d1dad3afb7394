/* The hooks on dlopen() and dlmopen(), which only libsonde.so has.
 *
 * Both functions use their return address to tell which library called them, and search its paths. So the hooks, in
 * deep_binding_hooks.S, must leave no frame behind. Each calls the function below with its arguments, and then jumps to
 * the address that this returns. */
#pragma once

#include <dlfcn.h>

/* At start-up. */
void deep_binding_init(void);

void *deep_binding_before_dlopen(const char *path, int flags);
void *deep_binding_before_dlmopen(Lmid_t namespace, const char *path, int flags);
