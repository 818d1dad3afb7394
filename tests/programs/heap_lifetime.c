/* Allocates before any constructor of the runtime's can have run, and frees after its last destructor. Built once as a
 * library and once as the program that depends on it. */
#include <dlfcn.h>
#include <unistd.h>

#include "scenario.h"

NOINLINE static void *allocate_and_fail_dlsym(size_t size)
{
    void *block = realloc(kept(calloc(1, 8)), size);
    CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol") && dlerror());
    return block;
}

static void *block;

#ifdef LIBRARY
void library_touch(void)
{
}

__attribute__((constructor)) NOINLINE static void library_constructor(void)
{
    block = allocate_and_fail_dlsym(2000);
    pthread_key_t key;
    for (int i = 0; i < 64; i++)
        pthread_key_create(&key, NULL);
}

__attribute__((destructor)) NOINLINE static void library_destructor(void)
{
    free(block);
    KEEP(malloc(77));
}
#else
void library_touch(void);

NOINLINE static void preinit(void)
{
#ifdef PREINIT
    block = allocate_and_fail_dlsym(1000);
#endif
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit_entry)(void) = preinit;

static void *restless(void *unused)
{
    for (;;)
        free(kept(malloc(16)));
    return unused;
}

int main(void)
{
    CHECK(!dlerror());
    library_touch();
    free(block);
    pthread_detach(start_thread(restless, NULL));
    return 0;
}
#endif
