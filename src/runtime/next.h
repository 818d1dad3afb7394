/* The functions that the runtime's hooks hide, and which allocator they belong to. */
#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "runtime/runtime.h"

/* The runtime must not offer a function that libc lacks, since a program may test for it. */
#if __GLIBC_PREREQ(2, 34)
#define NEWER_FUNCTIONS(X) X(_Fork) X(execveat)
#else
#define NEWER_FUNCTIONS(X)
#endif

/* clang-format off */
#define NEXT_FUNCTIONS(X)                                                                                          \
    X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)     \
    X(pthread_create) X(thrd_create) X(pthread_cancel) X(pthread_setname_np) X(sigaction) X(dlclose)               \
    X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(wait4) X(waitid) X(_exit) X(mmap)             \
    X(munmap) X(mremap) X(malloc_usable_size) NEWER_FUNCTIONS(X)
/* clang-format on */

struct next_functions {
#define NEXT_MEMBER(name) __typeof__(name) *name;
    NEXT_FUNCTIONS(NEXT_MEMBER)
#undef NEXT_MEMBER
    enum region_allocator allocator;
    struct address_range allocator_code; /* the module that defines the next malloc */
    bool is_glibc;                       /* even if the program's calls do not reach it */
    bool follows_allocator;              /* the malloc in use is that of a library loaded before the runtime */
    bool misses_calls;                   /* with libsonde.a: shared libraries or an operator new pass the hooks by */
};

extern __attribute__((visibility("hidden"))) struct next_functions next;

/* Fills `next`. Part of starting the first image, so that any hook can use it after image_ensure(). */
void next_resolve(void);
