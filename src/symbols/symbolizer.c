/* Maps each module's file at once, so that it stays readable after a rebuild. It checks that the file is the one that
 * was loaded, and shares it between processes. */
#include <inttypes.h>
#include <limits.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "symbols/module.h"

struct symbolizer *symbolizer_create(const struct symbols_options *options)
{
    struct symbolizer *symbolizer = xcalloc(1, sizeof *symbolizer);
    debug_search_init(&symbolizer->search, options);
    symbolizer->cache = cache_create();
    pthread_mutex_init(&symbolizer->pin_lock, NULL);
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    VEC_FOREACH (module, &symbolizer->modules)
        module_destroy(*module);
    vec_deinit(&symbolizer->modules);
    interner_deinit(&symbolizer->module_keys);
    interner_deinit(&symbolizer->strings);
    cache_destroy(symbolizer->cache);
    debug_search_deinit(&symbolizer->search);
    pthread_mutex_destroy(&symbolizer->pin_lock);
    free(symbolizer);
}

static struct elf_file *copy_image(const void *image, size_t size)
{
    return elf_file_adopt(memcpy(xmalloc(size), image, size), size);
}

/* The kernel maps the whole file, which ends with its section headers. */
static struct elf_file *copy_own_vdso(void)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    return header ? copy_image(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize) : NULL;
}

/* Whether a link such as /proc/PID/exe still leads to what was loaded from `path`: after an exec it does not. */
static bool link_names(const char *link, const char *path)
{
    char target[PATH_MAX] = {0};
    if (readlink(link, target, sizeof target - 1) < 0 || !text_starts_with(target, path))
        return false;
    return !target[strlen(path)] || text_equal(target + strlen(path), " (deleted)");
}

/* The state of a search for the loaded file among the paths that may lead to it. */
struct pin {
    const struct build_id *build_id;
    struct elf_file *file;
    bool saw_other_build;
};

static void consider(struct pin *pin, struct elf_file *file, int64_t loaded_by)
{
    if (!file)
        return;
    int64_t changed = file->status.st_ctim.tv_sec * NS_PER_SECOND + file->status.st_ctim.tv_nsec;
    if (pin->build_id->size ? build_id_equal(pin->build_id, &file->build_id) : !loaded_by || changed <= loaded_by) {
        pin->file = file;
    } else {
        pin->saw_other_build = true;
        elf_file_close(file);
    }
}

static struct pin pin_file(const struct symbols_source *source, const struct build_id *build_id)
{
    struct pin pin = {.build_id = build_id};
    if (source->image || source->is_vdso) {
        consider(&pin, source->image ? copy_image(source->image, source->image_size) : copy_own_vdso(), 0);
        return pin;
    }
    if (source->fallback && !build_id->size && link_names(source->fallback, source->path))
        consider(&pin, elf_file_open(source->fallback), 0);
    if (!pin.file && source->root) {
        CLEANUP(free) char *path = xformat("%s%s", source->root, source->path);
        consider(&pin, elf_file_open(path), source->loaded_by);
    }
    if (!pin.file)
        consider(&pin, elf_file_open(source->path), source->loaded_by);
    if (!pin.file && source->fallback && build_id->size)
        consider(&pin, elf_file_open(source->fallback), 0);
    if (pin.file) { /* the ways through /proc end with the process */
        free(pin.file->path);
        pin.file->path = xstrdup(source->path);
    }
    return pin;
}

static struct symbols_module *find_or_add(struct symbolizer *symbolizer, const struct symbols_source *source,
                                          const struct build_id *build_id, const char *identity)
{
    CLEANUP(free) char *key = xformat("%s %s", identity, source->path);
    uint32_t index = intern(&symbolizer->module_keys, key);
    if (index < symbolizer->modules.count)
        return symbolizer->modules.items[index];
    struct symbols_module *module = xcalloc(1, sizeof *module);
    module->symbolizer = symbolizer;
    module->path = xstrdup(source->path);
    module->root = source->root ? xstrdup(source->root) : NULL;
    module->build_id = *build_id;
    module->is_vdso = source->is_vdso;
    VEC_PUSH(&symbolizer->modules, module);
    return module;
}

/* Whether `path` leads to the file, either here or in the process's root folder. */
static bool leads_to(const char *root, const char *path, const struct elf_file *file)
{
    CLEANUP(free) char *rooted = xformat("%s%s", root ? root : "", path);
    const char *const ways[] = {rooted, path};
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (stat(ways[i], &status) == 0 && status.st_dev == file->status.st_dev && status.st_ino == file->status.st_ino)
            return true;
    return false;
}

static char *find_usual_path(const struct symbols_source *source, struct elf_file *file)
{
    CLEANUP(free) char *real = realpath(source->path, NULL);
    const char *path = real && leads_to(NULL, real, file) ? real : source->path;
    const char *soname = elf_file_soname(file);
    if (!soname || strchr(soname, '/'))
        return xstrdup(path);
    CLEANUP(free) char *link = xformat("%.*s%s", (int)(path_basename(path) - path), path, soname);
    return leads_to(source->root, link, file) ? TAKE(link) : xstrdup(path);
}

static void attach(struct symbols_module *module, const struct symbols_source *source, const struct pin *pin)
{
    if (!module->usual_path && pin->file && pin->file->mapping)
        module->usual_path = find_usual_path(source, pin->file);
    pthread_mutex_lock(&module->symbolizer->pin_lock);
    if (module->is_pinned || module->is_prepared) {
        elf_file_close(pin->file);
    } else {
        module->files.loaded = pin->file;
        module->is_other_build = pin->saw_other_build;
        if (pin->file)
            module->build_id = pin->file->build_id;
    }
    module->is_pinned |= pin->file || module->is_prepared;
    pthread_mutex_unlock(&module->symbolizer->pin_lock);
}

const char *symbols_usual_path(const struct symbols_module *module)
{
    return module->usual_path ? module->usual_path : module->path;
}

/* Makes a text that identifies a file which has no build id. */
static char *file_identity(const struct pin *pin)
{
    if (!pin->file)
        return xstrdup(pin->saw_other_build ? "changed" : "missing");
    return xformat("%ju:%ju:%" PRIx64, (uintmax_t)pin->file->status.st_dev, (uintmax_t)pin->file->status.st_ino,
                   elf_file_fingerprint(pin->file));
}

struct symbols_module *symbolizer_open(struct symbolizer *symbolizer, const struct symbols_source *source)
{
    struct build_id build_id;
    build_id_init(&build_id, (struct bytes){source->build_id, source->build_id_size});
    struct symbols_module *module = build_id.size ? find_or_add(symbolizer, source, &build_id, build_id.hex) : NULL;
    if (module && module->is_pinned)
        return module;
    struct pin pin = pin_file(source, &build_id);
    if (!module) {
        CLEANUP(free) char *identity = file_identity(&pin);
        module = find_or_add(symbolizer, source, &build_id, identity);
    }
    attach(module, source, &pin);
    return module;
}
