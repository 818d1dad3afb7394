/* Answers for one module from its memo, the cache or its files, and says how good the answers are. */
#include "symbols/module.h"

#include <inttypes.h>
#include <zstd.h>

#include "base/hash.h"
#include "base/text.h"
#include "symbols/function_bounds.h"
#include "symbols/function_list.h"
#include "symbols/inflate.h"

static bool files_are_intact(const struct symbols_module *module)
{
    const struct resolver *resolver = module->resolver;
    return elf_file_is_intact(module->files.loaded) && elf_file_is_intact(module->files.debug) &&
           elf_file_is_intact(module->files.shared) &&
           (!resolver || !resolver->units || dwarf_units_are_intact(resolver->units));
}

/* A file may be overwritten at any time. So this is checked before the files are read, and again before the results are
 * used. */
static bool can_read(struct symbols_module *module)
{
    if (!module->is_spoiled && !files_are_intact(module))
        module->is_spoiled = true;
    return !module->is_spoiled;
}

static bool lacks_split_units(const struct symbols_module *module)
{
    return module->resolver && module->resolver->units && module->resolver->units->lacks_split_units;
}

/* Returns the reason why some of the module's DWARF could not be read, or NULL. */
static const char *dwarf_problem(const struct symbols_module *module)
{
    return module->resolver && module->resolver->units ? module->resolver->units->problem : NULL;
}

static bool lacks_shared_file(const struct symbols_module *module)
{
    return !module->files.shared && elf_file_find(module_files_dwarf(&module->files), ".gnu_debugaltlink");
}

static struct elf_file *unpack_mini_symbols(struct elf_file *file)
{
    size_t size;
    uint8_t *image = inflate_xz(elf_file_section(file, ".gnu_debugdata"), &size);
    return image ? elf_file_adopt(image, size) : NULL;
}

static void find_files(struct symbols_module *module)
{
    struct module_files *files = &module->files;
    struct debug_search *search = &module->symbolizer->search;
    if (!elf_file_is_intact(files->loaded)) {
        elf_file_close(TAKE(files->loaded));
        module->is_other_build = true;
    }
    if (!module_files_dwarf(files))
        files->debug = debug_search_find(
            search, &(struct debug_request){&module->build_id, module->path, module->root, files->loaded});
    files->shared = debug_search_find_shared(search, module_files_dwarf(files));
    if (!files->debug && !elf_file_find(files->loaded, ".symtab"))
        files->mini = unpack_mini_symbols(files->loaded);
    /* A cache entry is named after the files that it was made from, so that newly installed debug information leads to
     * a new entry. */
    module->fingerprint =
        hash_combine(hash_combine(elf_file_fingerprint(files->loaded), elf_file_fingerprint(files->debug)),
                     elf_file_fingerprint(files->shared));
}

struct entry_name {
    char text[CACHE_NAME_SIZE];
};

static struct entry_name entry_name(const struct symbols_module *module, const char *kind)
{
    struct entry_name name;
    snprintf(name.text, sizeof name.text, "%s-%016" PRIx64 ".%s", module->build_id.hex, module->fingerprint, kind);
    return name;
}

static struct mapping *load(const struct symbols_module *module, const char *kind, struct bytes *content)
{
    return module->build_id.size ? cache_read(module->symbolizer->cache, entry_name(module, kind).text, content) : NULL;
}

/* Poor results are not saved, so that the next run finds the same fault and reports it again. */
static void save(const struct symbols_module *module, const char *kind, const struct buffer *content)
{
    if (module->build_id.size && content->length && !module->is_spoiled && !lacks_split_units(module) &&
        !dwarf_problem(module))
        cache_write(module->symbolizer->cache, entry_name(module, kind).text,
                    (struct bytes){(const uint8_t *)content->data, content->length});
}

static void prepare(struct symbols_module *module)
{
    if (module->is_prepared)
        return;
    pthread_mutex_lock(&module->symbolizer->pin_lock);
    module->is_prepared = true;
    pthread_mutex_unlock(&module->symbolizer->pin_lock);
    find_files(module);
    struct bytes encoded;
    struct mapping *entry = load(module, "addresses", &encoded);
    if (!entry)
        return;
    memo_decode(&module->memo, encoded, &module->symbolizer->strings);
    mapping_close(entry);
    module->cached_count = module->memo.entries.count;
}

static struct resolver *get_resolver(struct symbols_module *module)
{
    struct symbolizer *symbolizer = module->symbolizer;
    if (!module->resolver)
        module->resolver =
            resolver_create(&module->files, &symbolizer->search, symbolizer->cache, module->path, &symbolizer->strings);
    return module->resolver;
}

struct dwarf_units *module_units(struct symbols_module *module)
{
    prepare(module);
    return can_read(module) ? resolver_units(get_resolver(module)) : NULL;
}

static void learn(struct symbols_module *module, const uint64_t *addresses, size_t count)
{
    if (!can_read(module))
        return;
    CLEANUP(vec_deinit) frame_vec frames = {0};
    size_t before = module->memo.entries.count;
    for (size_t i = 0; i < count; i++) {
        struct symbols_location known;
        if (memo_find(&module->memo, addresses[i], &known))
            continue;
        frames.count = 0;
        resolver_resolve(get_resolver(module), addresses[i], &frames);
        memo_add(&module->memo, addresses[i], frames.items, frames.count);
    }
    if (!can_read(module))
        memo_truncate(&module->memo, before);
}

void symbols_resolve(struct symbols_module *module, const uint64_t *addresses, size_t count,
                     struct symbols_location *out)
{
    prepare(module);
    size_t done = 0;
    while (done < count && memo_find(&module->memo, addresses[done], &out[done]))
        done++;
    if (done < count)
        learn(module, addresses + done, count - done);
    for (; done < count; done++)
        memo_find(&module->memo, addresses[done], &out[done]);
}

uint64_t symbols_function_start(struct symbols_module *module, uint64_t address)
{
    return module->is_spoiled ? address : function_start(module->files.loaded, address);
}

/* Inlined functions are not listed for the system's libraries, since walking all of the C library's DWARF would cost
 * more than the rest of a short run. */
static bool has_system_dwarf(const struct symbols_module *module)
{
    return module->files.debug && strstr(module->files.debug->path, SYSTEM_DEBUG_DIRECTORY "/");
}

static void list_functions(struct symbols_module *module, struct buffer *compressed)
{
    CLEANUP(interner_deinit) struct interner names = {0};
    function_list_collect(get_resolver(module), !has_system_dwarf(module), &names);
    CLEANUP(buffer_deinit) struct buffer text = {0};
    VEC_FOREACH (name, &names.strings)
        buffer_append(&text, name->text, name->length + 1);
    if (!text.length || !can_read(module))
        return;
    size_t room = ZSTD_compressBound(text.length);
    size_t size = ZSTD_compress(buffer_extend(compressed, room), room, text.data, text.length, 1);
    buffer_truncate(compressed, ZSTD_isError(size) ? 0 : size);
}

const void *symbols_function_names(struct symbols_module *module, size_t *size)
{
    prepare(module);
    struct buffer *names = &module->function_names;
    if (!module->has_function_names) {
        module->has_function_names = true;
        struct bytes cached;
        struct mapping *entry = load(module, "functions", &cached);
        if (entry) {
            buffer_append(names, cached.data, cached.size);
            mapping_close(entry);
        } else if (can_read(module)) {
            list_functions(module, names);
            save(module, "functions", names);
        }
    }
    *size = names->length;
    return names->length ? names->data : NULL;
}

enum symbols_status symbols_status(struct symbols_module *module)
{
    prepare(module);
    const struct module_files *files = &module->files;
    if (module->is_spoiled)
        return SYMBOLS_MISMATCH;
    if (dwarf_problem(module))
        return SYMBOLS_UNREADABLE;
    if (module_files_dwarf(files) && !lacks_split_units(module) && !lacks_shared_file(module))
        return SYMBOLS_FULL;
    if (files->debug || files->mini || elf_file_find(files->loaded, ".symtab"))
        return SYMBOLS_NAMES;
    if (files->loaded)
        return SYMBOLS_STRIPPED;
    return module->is_other_build ? SYMBOLS_MISMATCH : SYMBOLS_MISSING;
}

const char *symbols_status_name(enum symbols_status status)
{
    static const char *const names[] = {
        [SYMBOLS_FULL] = "full",         [SYMBOLS_NAMES] = "symbols",   [SYMBOLS_UNREADABLE] = "unreadable",
        [SYMBOLS_STRIPPED] = "stripped", [SYMBOLS_MISSING] = "missing", [SYMBOLS_MISMATCH] = "mismatch"};
    return names[status];
}

static bool is_from_a_package(const char *path)
{
    return (text_starts_with(path, "/usr/") && !text_starts_with(path, "/usr/local/")) ||
           text_starts_with(path, "/lib") || text_starts_with(path, "/bin/") || text_starts_with(path, "/sbin/");
}

const char *symbols_hint(struct symbols_module *module)
{
    enum symbols_status status = symbols_status(module);
    if (status == SYMBOLS_FULL || module->is_vdso)
        return NULL;
    if (status == SYMBOLS_UNREADABLE) {
        free(module->hint);
        module->hint = xformat("%s; rebuild or reinstall %s, with -gdwarf-4 if its compiler is newer than libdw",
                               dwarf_problem(module), module_files_dwarf(&module->files)->path ?: module->path);
        return module->hint;
    }
    if (status == SYMBOLS_MISSING || status == SYMBOLS_MISMATCH)
        return module->build_id.size
                   ? "put the build that ran in a folder, then run `sonde symbolize FILE --debug-dir DIR`"
                   : "leave the file in place while it runs, and link it with -Wl,--build-id";
    if (lacks_split_units(module) || lacks_shared_file(module))
        return "put its .dwo, .dwp or dwz files in a folder, then run `sonde symbolize FILE --debug-dir DIR`";
    if (module->build_id.size && is_from_a_package(module->path))
        return "install its debug package and run `sonde symbolize FILE`, or add --debuginfod";
    if (status == SYMBOLS_NAMES)
        return "build it with -g (in Cargo, debug = true) for files, lines and inlined functions";
    return module->build_id.size
               ? "build it with -g and do not strip it (in Cargo, debug = true and strip = false), or run "
                 "`sonde symbolize FILE --debug-dir DIR` with its debug file or an unstripped copy"
               : "build it with -g and do not strip it (in Cargo, debug = true and strip = false)";
}

void module_destroy(struct symbols_module *module)
{
    if (module->memo.entries.count > module->cached_count && (module->files.loaded || module->files.debug)) {
        CLEANUP(buffer_deinit) struct buffer encoded = {0};
        memo_encode(&module->memo, &encoded);
        save(module, "addresses", &encoded);
    }
    resolver_destroy(module->resolver);
    memo_deinit(&module->memo);
    buffer_deinit(&module->function_names);
    elf_file_close(module->files.loaded);
    elf_file_close(module->files.debug);
    elf_file_close(module->files.shared);
    elf_file_close(module->files.mini);
    free(module->hint);
    free(module->usual_path);
    free(module->path);
    free(module->root);
    free(module);
}
