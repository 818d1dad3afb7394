/* The patterns of --trace-function: a name or a glob, and perhaps "@" and another for the module. */
#pragma once

#include "base/error.h"
#include "symbols/elf_file.h"

struct trace_glob {
    const char *typed;
    char *name;
    char *module;       /* NULL for any */
    char *closure_name; /* NULL, or the name without the numbers of its closures, which symbols may lack */
};

/* `typed` must outlast the glob. Deinit it even after an error. */
struct error *trace_glob_init(struct trace_glob *glob, const char *typed);
void trace_glob_deinit(struct trace_glob *glob);

/* Whether the file is part of the C library or the unwinder, which every program has. */
bool module_is_system_runtime(struct elf_file *file);

/* Whether the glob can match in this file. Wildcards reach into the system's runtime only if the glob names it. */
bool trace_glob_applies(const struct trace_glob *glob, struct elf_file *file);

/* `name` is the bare and demangled one. `linkage` is the mangled symbol or the name with its parameters, or NULL. */
bool trace_glob_matches(const struct trace_glob *glob, const char *name, const char *linkage);
