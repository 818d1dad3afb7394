#include "record/names/resymbolize.h"

#include <ctype.h>

#include "base/map.h"
#include "base/text.h"
#include "record/names/names.h"
#include "store/write_names.h"
#include "store/writer.h"

enum {
    LONGEST_BUILD_ID = 32
};

/* The locations of one module, as parallel arrays. */
struct locations {
    VEC(uint32_t) ids;
    VEC(uint64_t) addresses;
};

struct job {
    struct store_writer *store;
    struct names *names;
    resymbolized_vec *modules;
    struct map index_of_module;
    struct locations *locations; /* parallel to `modules` */
};

void resymbolized_deinit(resymbolized_vec *modules)
{
    VEC_FOREACH (module, modules) {
        free(module->path);
        free(module->build_id);
        free(module->before);
    }
    vec_deinit(modules);
}

static void take_module(void *context, const struct store_module *stored)
{
    struct job *job = context;
    if (!stored->symbols || text_equal(stored->symbols, "full") || text_equal(stored->symbols, "jit") ||
        text_equal(stored->path, "[vdso]"))
        return;
    struct resymbolized_module module = {.id = stored->id,
                                         .path = xstrdup(stored->path),
                                         .build_id = stored->build_id ? xstrdup(stored->build_id) : NULL,
                                         .before = xstrdup(stored->symbols)};
    map_put(&job->index_of_module, module.id, job->modules->count);
    VEC_PUSH(job->modules, module);
}

static void take_location(void *context, const struct store_location *stored)
{
    struct job *job = context;
    uint64_t index;
    if (map_get(&job->index_of_module, stored->module, &index)) {
        VEC_PUSH(&job->locations[index].ids, stored->id);
        VEC_PUSH(&job->locations[index].addresses, stored->address);
        job->modules->items[index].addresses++;
    }
}

static size_t parse_build_id(const char *hex, uint8_t bytes[LONGEST_BUILD_ID])
{
    size_t size = 0;
    for (; size < LONGEST_BUILD_ID && isxdigit((unsigned char)hex[0]) && isxdigit((unsigned char)hex[1]); hex += 2)
        bytes[size++] = (uint8_t)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
    return size;
}

/* Statuses run from best to worst, and the last two name nothing. */
static bool is_improvement(enum symbols_status status, const char *before)
{
    for (enum symbols_status better = SYMBOLS_FULL; better <= status; better++)
        if (text_equal(before, symbols_status_name(better)))
            return false;
    return status < SYMBOLS_MISSING;
}

/* A file that was overwritten while it was recorded may have left full frames in a module of poor status. */
static bool replace_frames(struct job *job, uint32_t module, uint32_t location, const struct symbols_location *found)
{
    if (!found->count || (!found->frames[0].file && store_location_has_source(job->store, location)))
        return false;
    store_drop_frames(job->store, location);
    names_write_frames(job->names, location, module, found);
    return true;
}

static void rename_module(struct job *job, struct resymbolized_module *module, const struct locations *locations)
{
    uint8_t build_id[LONGEST_BUILD_ID];
    struct symbols_source source = {.path = module->path, .build_id = build_id};
    source.build_id_size = module->build_id ? parse_build_id(module->build_id, build_id) : 0;
    if (!source.build_id_size)
        return;
    struct symbols_module *symbols = symbolizer_open(names_symbolizer(job->names), &source);
    CLEANUP(free) struct symbols_location *found = xcalloc(locations->ids.count, sizeof *found);
    symbols_resolve(symbols, locations->addresses.items, locations->addresses.count, found);
    enum symbols_status status = symbols_status(symbols);
    if (!is_improvement(status, module->before))
        return;
    module->after = symbols_status_name(status);
    for (size_t i = 0; i < locations->ids.count; i++)
        module->renamed += replace_frames(job, module->id, locations->ids.items[i], &found[i]);
    size_t size;
    const void *functions = symbols_function_names(symbols, &size);
    store_module_status(job->store, module->id, module->after, symbols_hint(symbols));
    store_module_functions(job->store, module->id, functions, size);
}

static struct error *run(struct job *job, const char *path, const struct symbols_options *options)
{
    TRY(store_check_finished(path));
    TRY(store_writer_create(path, STORE_APPEND, STORE_FEW_ROWS, &job->store));
    store_each_module(job->store, take_module, job);
    job->locations = xcalloc(job->modules->count, sizeof *job->locations);
    store_each_location(job->store, take_location, job);
    struct record_settings settings = {.debug_dirs = options->debug_dirs,
                                       .debug_dir_count = options->debug_dir_count,
                                       .debuginfod = options->debuginfod};
    job->names = names_create(job->store, &settings, true);
    for (size_t i = 0; i < job->modules->count; i++)
        rename_module(job, &job->modules->items[i], &job->locations[i]);
    return store_save(job->store);
}

struct error *resymbolize(const char *path, const struct symbols_options *options, resymbolized_vec *out)
{
    struct job job = {.modules = out};
    struct error *error = run(&job, path, options);
    for (size_t i = 0; job.locations && i < out->count; i++) {
        vec_deinit(&job.locations[i].ids);
        vec_deinit(&job.locations[i].addresses);
    }
    free(job.locations);
    map_deinit(&job.index_of_module);
    names_destroy(job.names);
    store_writer_destroy(job.store);
    return error;
}
