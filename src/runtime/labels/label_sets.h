/* Gives each distinct set of labels a number, which holds for the life of the process and in its forks. Set 0 is empty.
 *
 * Nothing is ever removed or moved, so finding what has been seen before takes no lock. The limits of region/labels.h
 * bound the memory. */
#pragma once

#include "region/labels.h"
#include "runtime/runtime.h"

/* Neither text need end with NUL. An empty value stands for the absence of the key. */
struct label_text {
    const char *key, *value;
    size_t key_length, value_length;
};

/* Returns the set that is `set` with this label in place of its key's. Returns -ENOENT if that must first be added. */
int label_sets_find(uint32_t set, const struct label_text *label);

/* The same, but adds what is new. Returns -EINVAL for a bad key, -ENOSPC for one key too many, -ENOMEM or -EBUSY. The
 * thread must be THREAD_BUSY. */
int label_sets_add(uint32_t set, const struct label_text *label);

bool label_sets_has(uint32_t set);

/* Returns the record of a set that is not empty, and writes it if this region lacks it. Returns 0 if there is no
 * memory. The thread must be THREAD_BUSY. */
region_ref label_sets_record(uint32_t set);

/* For a new region. */
void label_sets_begin_image(void);
