/* Finds the executable or library that holds an address, without taking any of the loader's locks.
 *
 * glibc 2.35 and later answer this with _dl_find_object(). With an older one, the loader's list of objects is read
 * instead. That list leaves out libraries opened with dlmopen(). */
#pragma once

#include <link.h>

#include "runtime/runtime.h"

struct loaded_object {
    uintptr_t start, end;
    const struct link_map *map;
    uintptr_t eh_frame_hdr; /* 0 if the object has none */
};

/* Notes which objects were loaded with the program, and so are never unloaded. If this is called `late`, when others
 * may have been opened, only those up to libc and the loader in the list are known to be of that kind. */
void loaded_objects_init(bool late);

/* Another thread may be unloading a library meanwhile, provided that `address` is not in it. With an older glibc, the
 * caller should also keep the loader from freeing that library's entry in the list, as module_find() does. */
bool loaded_object_find(uintptr_t address, struct loaded_object *object);

/* With an older glibc, only this one finds the variables and slots of a library that was opened later. The address must
 * be known to lie in an object, or else no other thread may be unloading one. */
bool loaded_object_find_variable(uintptr_t address, struct loaded_object *object);

/* Tells whether an object that was found earlier is still there. It reads nothing of the object, which another thread
 * may therefore be unloading. */
bool loaded_object_starts_at(uintptr_t start);

bool loaded_object_is_executable(const struct link_map *map);

/* The object's program headers. `count` is 0 if they cannot be read. */
const ElfW(Phdr) * loaded_object_segments(const struct loaded_object *object, size_t *count);

/* The flags of mprotect() for the segment that holds the address, or -1 if none does. */
int loaded_object_protection(const struct loaded_object *object, uintptr_t address);

/* Whether the object was loaded with the program. */
bool loaded_object_is_permanent(const struct link_map *wanted);

/* Changes an aligned word of a loaded object if it holds `old`, and leaves the page as protected as it was. Other
 * threads see the old value or the new. Returns false if the page cannot be made writable. No other thread may be
 * changing its protection. */
bool loaded_object_replace_word(uintptr_t address, uintptr_t old, uintptr_t new);
