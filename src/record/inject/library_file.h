/* The file of the runtime, and how a process can get at it. */
#pragma once

#include "base/buffer.h"
#include "record/inject/target.h"

struct library_file {
    char *path;
    struct buffer bytes;
    uint64_t entry; /* the ELF address of its entry point */
    /* The process has another root folder, without this file. It gets a copy in a memfd, which it opens through /proc.
     */
    bool needs_copy;
};

/* Refuses a process that cannot load it. Deinit the file in any case. */
struct error *library_file_init(struct library_file *file, const struct target *target);
void library_file_deinit(struct library_file *file);
DEFINE_DEINIT(library_file_deinit, struct library_file)
