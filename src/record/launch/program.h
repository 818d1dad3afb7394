/* Finds the program to launch as a shell would, and says beforehand whether Sonde's runtime can get into it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum program_kind {
    PROGRAM_DYNAMIC, /* or anything that only running it can tell */
    PROGRAM_STATIC,
    PROGRAM_PRIVILEGED, /* setuid, setgid or with file capabilities: the loader ignores LD_PRELOAD */
    PROGRAM_FOREIGN,
    PROGRAM_MUSL,
};

struct program {
    char *path;   /* to execute */
    char *binary; /* the same, or a script's interpreter: what the rest describes */
    enum program_kind kind;
    bool is_runnable; /* by this kernel, though it may be foreign to the runtime */
    bool has_runtime; /* static, and linked with libsonde.a */
    bool needs_asan;
};

/* Fails with STATUS_NOT_FOUND or STATUS_CANNOT_EXECUTE. Call program_deinit() either way. */
struct error *program_init(struct program *program, const char *name);
void program_deinit(struct program *program);
DEFINE_DEINIT(program_deinit, struct program)

/* Why the runtime cannot be loaded into it, and what to do instead; NULL if it can. */
struct error *program_objection(const struct program *program);
