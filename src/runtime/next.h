/* Binds the hooks to the functions that they stand in for.
 *
 * There are two ways. libsonde.so is loaded before the other libraries, and next.c looks the functions up in those.
 * libsonde.a relies on the linker's --wrap, and archive/next.c takes them from the linker. Either fills `next`,
 * describes the allocator (heap/allocator.h), and says in `binding` which calls it cannot catch. */
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "runtime/heap/allocator.h"

/* The runtime must not offer a function that libc lacks, since a program may test for it. */
#if __GLIBC_PREREQ(2, 34)
#define NEWER_FUNCTIONS(X) X(_Fork) X(execveat)
#else
#define NEWER_FUNCTIONS(X)
#endif

/* clang-format off */
#define NEXT_FUNCTIONS(X)                                                                                          \
    X(pthread_create) X(thrd_create) X(pthread_cancel) X(pthread_setname_np) X(sigaction) X(dlclose)               \
    X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(wait4) X(waitid) X(_exit) X(mmap)             \
    X(munmap) X(mremap) X(signal) X(__sysv_signal) X(syscall) X(system) X(popen) NEWER_FUNCTIONS(X)
/* clang-format on */

struct next_functions {
#define NEXT_MEMBER(name) __typeof__(name) *name;
    NEXT_FUNCTIONS(NEXT_MEMBER)
#undef NEXT_MEMBER
};

struct binding {
    struct allocator *patched_malloc; /* The malloc that passes the hook by is this one's, and has been patched. */
    bool is_bypassed; /* The malloc that the program calls is not the hook, so it is unseen unless it is patched. */
    bool follows_allocator; /* The reason is that the allocator's library was loaded before the runtime. */
    bool misses_calls;      /* With libsonde.a, shared libraries or an operator new do not call the hooks. */
    bool misses_library;    /* A library has been opened whose calls do not reach the hooks (heap/deep_binding.c). */
    bool misses_frees;      /* Such a library can free the blocks that the hooks have counted. */
};

extern __attribute__((visibility("hidden"))) struct next_functions next;
extern __attribute__((visibility("hidden"))) struct binding binding;

/* This is part of starting the first image, so any hook can use the results after image_ensure(). */
void next_resolve(void);
