/* Named blobs kept between runs, in a private folder of bounded size. It is only ever a shortcut: whatever goes wrong,
 * a read finds nothing and a write does nothing. Entries belong to one build of Sonde, so their formats may change. */
#pragma once

#include "symbols/mapping.h"

enum {
    CACHE_NAME_SIZE = 128
};

struct cache;

/* In $SONDE_CACHE, $XDG_CACHE_HOME/sonde or ~/.cache/sonde. NULL if switched off, or if the folder is not ours alone.
 * The other functions accept NULL. */
struct cache *cache_create(void);

/* Removes the entries that were used longest ago, if the folder has outgrown its limit. */
void cache_destroy(struct cache *cache);

/* NULL if the entry is absent or damaged. Otherwise `content` lasts until the mapping is closed. */
struct mapping *cache_read(struct cache *cache, const char *name, struct bytes *content);

/* Readers see the old entry or the whole new one. */
void cache_write(struct cache *cache, const char *name, struct bytes content);
