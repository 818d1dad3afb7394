/* Finding a function in the loaded modules, as dlsym() would. That cannot be used: it takes the loader's lock,
 * allocates when it fails, and changes what dlerror() tells the program.
 *
 * These walk the loader's list, so they are safe only while no library is being unloaded: at start-up. */
#pragma once

#include <link.h>

#include "runtime/runtime.h"

struct definition {
    void *address; /* NULL if there is none */
    const struct link_map *module;
    const ElfW(Sym) * symbol; /* NULL with libsonde.a */
};

struct definition dynsym_in(const struct link_map *module, const char *name);

/* The definition that the program's calls reach. */
struct definition dynsym_first(const char *name);

/* The definition that the runtime's own hides. */
struct definition dynsym_next(const char *name);

const struct link_map *dynsym_own_module(void);

/* Whether the module refers to a symbol of another module whose name passes the test. */
bool dynsym_imports(const struct link_map *module, bool (*test)(const char *name));

/* Calls back with the address of each word that the loader fills with a symbol's address, and with the symbol's name.
 */
typedef void slot_visitor(void *context, uintptr_t slot, const char *name);
void dynsym_visit_slots(const struct link_map *module, slot_visitor *visit, void *context);
