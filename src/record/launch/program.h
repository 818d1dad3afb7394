/* Finds the program to launch as a shell would, and says beforehand whether Sonde's runtime can get into it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum program_kind {
    PROGRAM_DYNAMIC, /* This also stands for any program whose kind only running it can tell. */
    PROGRAM_STATIC,
    PROGRAM_PRIVILEGED, /* setuid, setgid or with file capabilities: the loader ignores LD_PRELOAD */
    PROGRAM_FOREIGN,
    PROGRAM_MUSL,
};

struct program {
    char *path;   /* to execute */
    char *binary; /* This is the same file, or a script's interpreter. The members below describe it. */
    char *loader; /* the dynamic loader that it names, or NULL */
    enum program_kind kind;
    bool is_runnable; /* This kernel can run it, even if the runtime is for another CPU. */
    bool has_runtime; /* static, and linked with libsonde.a */
    bool needs_asan;
};

/* Fails with STATUS_NOT_FOUND or STATUS_CANNOT_EXECUTE. Call program_deinit() either way. */
struct error *program_init(struct program *program, const char *name);
void program_deinit(struct program *program);
DEFINE_DEINIT(program_deinit, struct program)

/* Returns an error that says why the runtime cannot be loaded into the program and what to do instead, or NULL if it
 * can be. */
struct error *program_objection(const struct program *program);
