/* Finds separate debug files: in the user's folders, beside the module, in the system's tree, or from debuginfod. A
 * file is accepted only if its build id, or failing that its debuglink checksum, is the one asked for. */
#pragma once

#include "base/intern.h"
#include "symbols/elf_file.h"
#include "symbols/symbols.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

typedef VEC(char *) path_vec;

struct debug_search {
    path_vec directories;
    bool debuginfod;
    bool is_indexed;
    struct interner indexed_ids; /* the build id of every ELF file in `directories`, */
    VEC(path_vec) indexed_paths; /* and by its number, the files that have it */
};

void debug_search_init(struct debug_search *search, const struct symbols_options *options);
void debug_search_deinit(struct debug_search *search);

struct debug_request {
    const struct build_id *build_id;
    const char *path;      /* of the module */
    const char *root;      /* of its process, or NULL */
    struct elf_file *file; /* the module itself, or NULL if it is gone */
};

/* A file with the module's DWARF or, failing that, one with its symbol table; else NULL. */
struct elf_file *debug_search_find(struct debug_search *search, const struct debug_request *request);

/* The file that holds the entries which dwz moved out of `debug`. NULL if it is not needed, or not found. */
struct elf_file *debug_search_find_shared(struct debug_search *search, struct elf_file *debug);

/* Where a .dwo or .dwp file that was written as `path` may be now. Release with path_vec_deinit(). */
path_vec debug_search_split_paths(const struct debug_search *search, const char *module_path, const char *path);

void path_vec_deinit(path_vec *paths);
DEFINE_DEINIT(path_vec_deinit, path_vec)
