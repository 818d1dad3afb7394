/* Recognises an allocator that is built into an executable or a library by the text of its messages and options, which
 * stripping leaves in place. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "region/layout.h"

enum signature_kind {
    SIGNATURE_ALLOCATOR,
    /* It holds only the objects of an interpreter or a compiler, which takes the rest of its memory from malloc. */
    SIGNATURE_OBJECT_HEAP,
    /* The file is written in Rust, so it may have a global allocator that leaves no text of its own. */
    SIGNATURE_RUST,
};

struct allocator_signature {
    const char *text; /* in the file's read-only data */
    const char *name;
    enum region_allocator allocator; /* as the runtime would know it, if it were the process's malloc */
    enum signature_kind kind;
    const char *remedy; /* NULL if there is only the usual one */
};

/* `path` is as process `pid` sees it, and the process may have ended. Returns NULL if no signature is there. The
 * answers for the last few files are remembered, so only one thread may call this. */
const struct allocator_signature *allocator_signature_find(pid_t pid, const char *path);

/* Functions of a shared allocator that a file imports, and that bypass malloc() and free(). Each names one of them, or
 * is NULL. */
struct allocator_imports {
    const char *allocates, *frees;
};

struct allocator_imports allocator_signature_imports(pid_t pid, const char *path);
