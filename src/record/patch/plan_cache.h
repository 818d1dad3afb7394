/* The plans for each file, made once and then kept, in memory and in the cache on disk. One thread uses it. */
#pragma once

#include "symbols/bytes.h"
#include "symbols/symbols.h"

struct plan_cache;

struct plan_cache *plan_cache_create(const struct symbols_options *options);
void plan_cache_destroy(struct plan_cache *cache);

/* The plans for the module that is open as `fd`, one after the other. They last until the next call. */
struct bytes plan_cache_get(struct plan_cache *cache, int fd);
