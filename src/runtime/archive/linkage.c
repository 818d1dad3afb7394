/* linkage.h for libsonde.a, where the runtime is a part of the executable, and libc may be one too. */
#include "runtime/linkage.h"

#include <link.h>
#include <sys/auxv.h>

#include "runtime/heap/hooks.h"
#include "runtime/modules.h"

/* From archive.ld. */
extern __attribute__((visibility("hidden"))) const char runtime_code_start[], runtime_code_end[];

__attribute__((section(".note.sonde"), aligned(4), used)) static const struct {
    ElfW(Nhdr) header;
    char name[8];
} note = {{.n_namesz = sizeof LINKAGE_NOTE_NAME}, LINKAGE_NOTE_NAME};

static bool is_loaded;

/* A static libc allocates while it sets itself up, before it can tell where any code lies. */
bool linkage_is_ready(void)
{
    return is_loaded || getauxval(AT_BASE);
}

bool linkage_defers_to_sanitizer(uintptr_t caller)
{
    (void)caller;
    return false;
}

void linkage_on_load(void)
{
    is_loaded = true;
}

bool linkage_begin(void)
{
    uintptr_t start = (uintptr_t)runtime_code_start;
    fixed_modules.sonde = (struct address_range){start, (uintptr_t)runtime_code_end - start};
    if (range_holds(fixed_modules.loader, start))
        fixed_modules.loader = (struct address_range){0};
    if (range_holds(fixed_modules.libc, start))
        fixed_modules.libc = (struct address_range){0};
    if (range_holds(fixed_modules.pthread, start))
        fixed_modules.pthread = (struct address_range){0};
    return true;
}

bool linkage_is_injected(void)
{
    return false;
}

bool linkage_is_late(void)
{
    return false;
}

enum region_binding linkage_binding(void)
{
    return REGION_BINDING_PERMANENT;
}

bool linkage_is_limited(enum region_injection_limit limit)
{
    (void)limit;
    return false;
}

bool linkage_settle(struct thread *self, bool is_in_hook)
{
    (void)self;
    (void)is_in_hook;
    return true;
}

/* The archive has no operator new of its own: the program's calls malloc. */
void operators_resolve(void)
{
}
