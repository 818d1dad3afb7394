/* What an injection needs to know about a process: its state, its C library, and a few addresses in it.
 *
 * All of it is read from the process's memory, since the files may have been upgraded since it started. Nothing here
 * stops or changes the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

enum {
    TARGET_SPARE_CODE = 512, /* bytes */
    TARGET_SPARE_DATA = 64,
};

struct target_range {
    uint64_t start, end;
};

static inline bool target_range_holds(struct target_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

/* The addresses of functions in the process. Those that say so may be 0. */
struct target_functions {
    uint64_t errno_location, syscall, clock_gettime;
    uint64_t dlopen, dlopen_flags;
    uint64_t dlerror;                       /* 0 before glibc 2.34, whose internal dlopen leaves no message */
    uint64_t mutex_timedlock, mutex_unlock; /* 0 in a process that cannot have threads */
};

/* A module other than the loader and the runtime. Its members are addresses in the process. */
struct target_module {
    uint64_t start, path;
    uint64_t names, names_size; /* of its dynamic symbols */
    bool defines_malloc, is_libc;
};

struct target {
    pid_t pid;
    pid_t viewer; /* This is a live thread, through which /proc is read. The main one may have ended. */
    char *label;  /* "NAME (PID)" */
    int memory;   /* /proc/PID/mem, open for writing too. After an exec it reads as empty. */

    unsigned glibc_minor;
    struct target_range loader, libc, libpthread, vdso;
    struct target_range allocator; /* This is empty unless malloc() is in a library of its own. */
    bool has_built_in_malloc;
    uint64_t main_stack_top;

    struct target_functions functions;
    uint64_t loader_lock;       /* dlopen() and dlclose() hold it, and the lock of dl_iterate_phdr() follows it. */
    int64_t dlerror_from_errno; /* The distance between the two thread-local variables, or 0. */

    /* These are unused bytes between the end of a segment and the end of its page, in modules that stay loaded. */
    uint64_t spare_code, spare_data;

    VEC(struct target_module) modules;
    bool has_runtime;
    uint64_t runtime_entry; /* This is 0 unless the runtime was injected. */
};

/* Refuses a process that cannot take the runtime. If the error's errno is EAGAIN, the process is still being loaded.
 * Deinit the target in any case. */
struct error *target_init(struct target *target, pid_t pid);
void target_deinit(struct target *target);
DEFINE_DEINIT(target_deinit, struct target)

bool target_read(const struct target *target, uint64_t address, void *out, size_t size);

/* The errors for a process that is stopped, and for one that ptrace may not touch. */
struct error *target_refuse_stopped(const struct target *target);
struct error *target_refuse_permission(const struct target *target, pid_t tid);

/* The newest version of glibc that a table of names mentions: 34 for "GLIBC_2.34". */
unsigned glibc_newest_minor(const char *names, size_t size);

/* For target.c, from target_modules.c: fills in everything that the loader's list of modules tells. */
struct error *target_read_modules(struct target *target);
