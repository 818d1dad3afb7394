/* The executable and libraries that stacks pass through. Each load gets a record in the region, so that a frame is
 * bound to it when first seen, and a later library at the same address is not mistaken for it. */
#pragma once

#include "runtime/runtime.h"
#include "unwind/unwind.h"

struct module {
    region_ref ref;
    struct unwind_module cfi;
};

/* Modules that the walk and the hooks treat specially. They are never unloaded. */
extern __attribute__((visibility("hidden"))) struct fixed_modules {
    struct address_range loader, sonde, libc;
    struct address_range pthread; /* This is a library apart before glibc 2.34, and libc itself from then on. */
} fixed_modules;

static inline bool modules_is_libc(uintptr_t address)
{
    return range_holds(fixed_modules.libc, address) || range_holds(fixed_modules.pthread, address);
}

/* The bounds of the module that holds `address`; empty if none does. */
struct address_range module_range(uintptr_t address);

void modules_init(void);

/* The executable's path; empty if it cannot be had. */
const char *modules_executable(void);

/* For a new region: publishes the executable, and with `all` every library too, which is safe only at start-up. */
void modules_begin(bool all);

/* The rest need the thread to be THREAD_BUSY. */

/* `address` must be that of code in use, so that its module cannot be unloaded meanwhile. */
bool module_find(uintptr_t address, struct module *module);

/* Call with each block that the loader frees: a module's link_map is the last of it to go. */
void modules_notice_free(const void *block);

/* Threads may remember stacks through code that lies outside any module, such as a JIT's. A library could take its
 * place, so they must forget those before one is opened. These two may be called in any state. */
void modules_note_generated_code(void);
void modules_before_load(void);

/* Finds unloads by asking the loader, for programs whose free() is not the runtime's. */
void modules_notice_unloads(void);
