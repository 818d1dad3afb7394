/* What symbolizer.c, which pins and shares modules, has in common with module.c, which reads them. */
#pragma once

#include <pthread.h>

#include "symbols/memo.h"
#include "symbols/resolver.h"

struct symbolizer {
    struct debug_search search;
    struct cache *cache;
    struct interner strings;
    struct interner module_keys;
    VEC(struct symbols_module *) modules; /* by the number of their key */
    /* A module whose file was missing may get it from a later symbolizer_open(), but only until another thread begins
     * to read the module. This lock orders the two. */
    pthread_mutex_t pin_lock;
};

struct symbols_module {
    struct symbolizer *symbolizer;
    char *path, *root;
    char *usual_path; /* these two belong to the thread that opens modules */
    bool is_pinned;
    struct build_id build_id;
    bool is_vdso;
    bool is_other_build; /* a file was there, but not the one that was loaded */
    struct module_files files;

    bool is_prepared; /* the search for debug files is done, and what follows is set */
    bool is_spoiled;  /* a file has changed under us, so nothing more is read */
    uint64_t fingerprint;
    struct memo memo;
    size_t cached_count; /* how much of the memo the cache holds */
    struct resolver *resolver;
    char *hint; /* the last one that had to be composed */
    bool has_function_names;
    struct buffer function_names;
};

/* Saves the memo in the cache first. */
void module_destroy(struct symbols_module *module);

/* NULL if the module has no DWARF that can be read. */
struct dwarf_units *module_units(struct symbols_module *module);

/* Visits the symbols of variables, thread-local ones too. One may come twice. */
typedef void variable_visitor(void *context, const Elf64_Sym *entry, const char *symbol);
void module_each_variable(struct symbols_module *module, variable_visitor *visit, void *context);

/* A variable's name as it was written, for the caller to free, or NULL. */
char *variable_name(const char *symbol);
