#include "symbols/debug_search.h"

#include <elfutils/debuginfod.h>
#include <fts.h>
#include <libdeflate.h>

#include "base/dynamic.h"
#include "base/files.h"
#include "symbols/source_path.h"

enum {
    MOST_INDEXED_FILES = 100000
};

void path_vec_deinit(path_vec *paths)
{
    VEC_FOREACH (path, paths)
        free(*path);
    vec_deinit(paths);
}

void debug_search_init(struct debug_search *search, const struct symbols_options *options)
{
    *search = (struct debug_search){.debuginfod = options && options->debuginfod};
    for (size_t i = 0; options && i < options->debug_dir_count; i++)
        VEC_PUSH(&search->directories, xstrdup(options->debug_dirs[i]));
}

void debug_search_deinit(struct debug_search *search)
{
    VEC_FOREACH (paths, &search->indexed_paths)
        path_vec_deinit(paths);
    vec_deinit(&search->indexed_paths);
    interner_deinit(&search->indexed_ids);
    path_vec_deinit(&search->directories);
}

/* The state of one search, which is the file that is wanted and the best match so far. */
struct hunt {
    const struct build_id *build_id;
    const char *link_name; /* from .gnu_debuglink, or NULL */
    uint32_t link_checksum;
    struct elf_file *best;
    bool is_done;
};

static bool is_wanted(const struct hunt *hunt, const struct elf_file *file)
{
    if (hunt->build_id->size)
        return build_id_equal(hunt->build_id, &file->build_id);
    return hunt->link_name && libdeflate_crc32(0, file->bytes.data, file->bytes.size) == hunt->link_checksum;
}

static void try_path(struct hunt *hunt, const char *format, ...) PRINTF_LIKE(2);
static void try_path(struct hunt *hunt, const char *format, ...)
{
    if (hunt->is_done)
        return;
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *path = xvformat(format, arguments);
    va_end(arguments);
    struct elf_file *file = elf_file_open(path);
    bool has_dwarf = elf_file_find(file, ".debug_info") || elf_file_find(file, ".debug_str");
    if ((has_dwarf || (!hunt->best && elf_file_find(file, ".symtab"))) && is_wanted(hunt, file)) {
        elf_file_close(hunt->best);
        hunt->best = file;
        hunt->is_done = has_dwarf;
    } else {
        elf_file_close(file);
    }
}

static void try_directory(struct hunt *hunt, const char *directory, const char *module_directory)
{
    const char *hex = hunt->build_id->hex;
    if (hunt->build_id->size)
        try_path(hunt, "%s/.build-id/%.2s/%s.debug", directory, hex, hex + 2);
    if (hunt->link_name) {
        try_path(hunt, "%s/%s", directory, hunt->link_name);
        try_path(hunt, "%s/%s/%s", directory, module_directory, hunt->link_name);
    }
}

static void index_file(struct debug_search *search, const char *path)
{
    struct elf_file *file = elf_file_open(path);
    if (file && file->build_id.size) {
        uint32_t id = intern(&search->indexed_ids, file->build_id.hex);
        VEC_RESIZE(&search->indexed_paths, interner_count(&search->indexed_ids));
        VEC_PUSH(&search->indexed_paths.items[id], xstrdup(path));
    }
    elf_file_close(file);
}

static void index_directory(struct debug_search *search, char *directory)
{
    FTS *tree = fts_open((char *[]){directory, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!tree)
        return;
    const FTSENT *entry;
    for (size_t seen = 0; seen < MOST_INDEXED_FILES && (entry = fts_read(tree)); seen++)
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            index_file(search, entry->fts_path);
    fts_close(tree);
}

/* The user's folders may have any layout and any names, so they are searched by content. */
static void try_index(struct hunt *hunt, struct debug_search *search)
{
    if (hunt->is_done || !hunt->build_id->size)
        return;
    if (!search->is_indexed) {
        VEC_FOREACH (directory, &search->directories)
            index_directory(search, *directory);
        search->is_indexed = true;
    }
    uint32_t id;
    if (!interner_find(&search->indexed_ids, hunt->build_id->hex, &id))
        return;
    VEC_FOREACH (path, &search->indexed_paths.items[id])
        try_path(hunt, "%s", *path);
}

#define DEBUGINFOD_FUNCTIONS(X) X(debuginfod_begin) X(debuginfod_find_debuginfo) X(debuginfod_end)

struct debuginfod_library {
    DEBUGINFOD_FUNCTIONS(DYNAMIC_POINTER)
};

static struct error *load_debuginfod(struct debuginfod_library *library)
{
    return DYNAMIC_LOAD(library, DEBUGINFOD_FUNCTIONS, "libdebuginfod.so.1", "libdebuginfod1");
}

struct error *symbols_options_check(const struct symbols_options *options)
{
    for (size_t i = 0; i < options->debug_dir_count; i++)
        if (access(options->debug_dirs[i], R_OK) != 0)
            return error_hint(error_errno(STATUS_USAGE, "cannot read %s", options->debug_dirs[i]),
                              "--debug-dir takes a folder that holds debug files or unstripped builds.");
    if (!options->debuginfod)
        return NULL;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers)
        return error_hint(error_new(STATUS_USAGE, "--debuginfod has no server to ask"),
                          "Set DEBUGINFOD_URLS to the address of one.");
    struct debuginfod_library library;
    return load_debuginfod(&library);
}

static void try_debuginfod(struct hunt *hunt, const struct debug_search *search)
{
    if (hunt->is_done || !hunt->build_id->size || !search->debuginfod)
        return;
    struct debuginfod_library library;
    CLEANUP(error_free) struct error *error = load_debuginfod(&library);
    debuginfod_client *client = error ? NULL : library.debuginfod_begin();
    if (!client)
        return;
    CLEANUP(free) char *path = NULL;
    CLEANUP(close) int fd = library.debuginfod_find_debuginfo(client, (const uint8_t *)hunt->build_id->hex, 0, &path);
    if (fd >= 0)
        try_path(hunt, "%s", path);
    library.debuginfod_end(client);
}

static void read_debuglink(struct hunt *hunt, struct elf_file *file)
{
    struct cursor link = cursor_of(elf_file_section(file, ".gnu_debuglink"));
    const char *name = cursor_string(&link);
    cursor_take(&link, -(strlen(name) + 1) & 3);
    hunt->link_checksum = cursor_u32(&link);
    hunt->link_name = link.failed ? NULL : name;
}

static void try_local(struct hunt *hunt, const char *root, const char *module_directory)
{
    if (hunt->link_name) {
        try_path(hunt, "%s%s/%s", root, module_directory, hunt->link_name);
        try_path(hunt, "%s%s/.debug/%s", root, module_directory, hunt->link_name);
    }
    CLEANUP(free) char *system_directory = xformat("%s" SYSTEM_DEBUG_DIRECTORY, root);
    try_directory(hunt, system_directory, module_directory);
}

struct elf_file *debug_search_find(struct debug_search *search, const struct debug_request *request)
{
    struct hunt hunt = {.build_id = request->build_id};
    read_debuglink(&hunt, request->file);
    CLEANUP(free) char *real_path = realpath(request->path, NULL);
    CLEANUP(free) char *module_directory = path_dirname(real_path ? real_path : request->path);
    VEC_FOREACH (directory, &search->directories) {
        try_directory(&hunt, *directory, module_directory);
        try_path(&hunt, "%s/%s", *directory, path_basename(request->path));
    }
    try_local(&hunt, "", module_directory);
    if (request->root)
        try_local(&hunt, request->root, module_directory);
    try_index(&hunt, search);
    try_debuginfod(&hunt, search);
    return hunt.best;
}

struct elf_file *debug_search_find_shared(struct debug_search *search, struct elf_file *debug)
{
    struct cursor link = cursor_of(elf_file_section(debug, ".gnu_debugaltlink"));
    const char *name = cursor_string(&link);
    if (link.failed || !debug->path)
        return NULL;
    struct build_id id;
    build_id_init(&id, cursor_take(&link, link.left));
    struct hunt hunt = {.build_id = &id};
    CLEANUP(free) char *real_path = realpath(debug->path, NULL);
    CLEANUP(free) char *directory = path_dirname(real_path ? real_path : debug->path);
    CLEANUP(free) char *path = path_resolve(directory, name);
    try_path(&hunt, "%s", path);
    try_directory(&hunt, SYSTEM_DEBUG_DIRECTORY, "");
    try_index(&hunt, search);
    try_debuginfod(&hunt, search);
    return hunt.best;
}

path_vec debug_search_split_paths(const struct debug_search *search, const char *module_path, const char *path)
{
    CLEANUP(free) char *module_directory = path_dirname(module_path);
    path_vec paths = {0};
    VEC_PUSH(&paths, path_resolve(module_directory, path));
    VEC_PUSH(&paths, path_resolve(module_directory, path_basename(path)));
    VEC_FOREACH (directory, &search->directories)
        VEC_PUSH(&paths, xformat("%s/%s", *directory, path_basename(path)));
    return paths;
}
