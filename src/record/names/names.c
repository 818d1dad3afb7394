#include "record/names/names.h"

#include "base/buffer.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/text.h"
#include "record/encode.h"
#include "store/frames.h"
#include "store/write_names.h"
#include "symbols/perf_map.h"
#include "symbols/symbols.h"

/* These flags are kept in a location's entry, in the bits above its id. */
#define LEAF_CHECKED (UINT64_C(1) << 32)
#define LEAF_IS_NEW (UINT64_C(1) << 33)

struct record_module {
    uint32_t id;
    char *path;
    struct symbols_module *symbols; /* NULL for JIT code, and for an earlier run's module until it is loaded again */
    struct map locations;           /* by address */
    struct map function_locations;  /* by address: see names_function_location() */
    VEC(uint64_t) unnamed;          /* addresses that wait for their frames */
    bool is_listed;                 /* its function names are stored */
    bool is_queued;
    int status; /* as stored: an enum symbols_status, or -1 */
};

enum {
    RECENT_LOCATIONS = 2048
};

struct recent_location {
    uint64_t address;
    uint32_t module, location;
};

struct names {
    struct store_writer *store;
    struct symbolizer *symbolizer;
    VEC(struct record_module *) modules; /* by id - 1 */
    VEC(struct record_module *) queue;   /* those with work for names_resolve() */
    struct interner builds;              /* path and build id; a module without one is known by its file */
    struct map module_of_build, module_of_symbols;
    struct frame_writer *frames;
    struct interner markers;
    struct map location_of_marker;
    uint32_t last_location;
    VEC(struct store_location) unwritten; /* the last ones */
    struct buffer key;
    void (*show_progress)(const char *label, uint64_t done, uint64_t total);
    struct recent_location recent[RECENT_LOCATIONS]; /* small enough to stay in the processor's cache */
};

static void write_frame(struct names *names, uint32_t location, size_t depth, uint32_t module,
                        const struct symbols_frame *frame)
{
    const struct symbols_function *function = &frame->function;
    struct store_frame row = {function->name, function->linkage, function->file,
                              function->line, frame->file,       frame->line};
    frame_write(names->frames, location, depth, module, &row);
}

void names_write_frames(struct names *names, uint32_t location, uint32_t module, const struct symbols_location *found)
{
    for (size_t depth = 0; depth < found->count; depth++)
        write_frame(names, location, depth, module, &found->frames[depth]);
}

struct symbolizer *names_symbolizer(struct names *names)
{
    return names->symbolizer;
}

void names_show_progress(struct names *names, void (*show)(const char *label, uint64_t done, uint64_t total))
{
    names->show_progress = show;
}

const char *record_module_path(const struct record_module *module)
{
    return module->path;
}

struct symbols_module *record_module_symbols(struct record_module *module)
{
    return module->symbols;
}

static struct record_module *add_module(struct names *names, const char *path)
{
    struct record_module *module = xcalloc(1, sizeof *module);
    VEC_PUSH(&names->modules, module);
    module->id = (uint32_t)names->modules.count;
    module->path = xstrdup(path);
    module->status = -1;
    return module;
}

static void queue_module(struct names *names, struct record_module *module)
{
    if (module->symbols && !module->is_queued) {
        module->is_queued = true;
        VEC_PUSH(&names->queue, module);
    }
}

/* A library has several paths: the loader knows it by a symbolic link, and /proc by that link's target. */
static uint64_t *build_slot(struct names *names, const char *path, const char *build_id)
{
    buffer_clear(&names->key);
    buffer_printf(&names->key, "%s %s", build_id, strstr(path_basename(path), ".so") ? "" : path);
    return map_slot(&names->module_of_build, intern(&names->builds, names->key.data), NULL);
}

/* ---- What earlier runs wrote ---- Ids have no gaps, so rows are taken in order. */

static void resume_module(void *context, const struct store_module *stored)
{
    struct names *names = context;
    struct record_module *module = add_module(names, stored->path);
    if (stored->build_id)
        *build_slot(names, stored->path, stored->build_id) = module->id;
}

static void resume_location(void *context, const struct store_location *stored)
{
    struct names *names = context;
    names->last_location = stored->id;
    if (!stored->module || stored->module > names->modules.count)
        return;
    struct record_module *module = names->modules.items[stored->module - 1];
    bool is_second = map_find(&module->locations, stored->address);
    map_put(is_second ? &module->function_locations : &module->locations, stored->address, stored->id);
}

struct names *names_create(struct store_writer *store, const struct record_settings *settings, bool resume)
{
    struct names *names = xcalloc(1, sizeof *names);
    names->store = store;
    names->frames = frame_writer_create(store);
    names->symbolizer = symbolizer_create(&(struct symbols_options){.debug_dirs = settings->debug_dirs,
                                                                    .debug_dir_count = settings->debug_dir_count,
                                                                    .debuginfod = settings->debuginfod});
    if (resume) {
        store_each_module(store, resume_module, names);
        store_each_location(store, resume_location, names);
    }
    return names;
}

void names_destroy(struct names *names)
{
    if (!names)
        return;
    VEC_FOREACH (module, &names->modules) {
        map_deinit(&(*module)->locations);
        map_deinit(&(*module)->function_locations);
        vec_deinit(&(*module)->unnamed);
        free((*module)->path);
        free(*module);
    }
    vec_deinit(&names->modules);
    vec_deinit(&names->queue);
    vec_deinit(&names->unwritten);
    interner_deinit(&names->builds);
    interner_deinit(&names->markers);
    frame_writer_destroy(names->frames);
    map_deinit(&names->module_of_build);
    map_deinit(&names->module_of_symbols);
    map_deinit(&names->location_of_marker);
    buffer_deinit(&names->key);
    symbolizer_destroy(names->symbolizer);
    free(names);
}

/* ---- Modules and locations ---- */

static struct symbols_module *open_symbols(struct names *names, pid_t pid, const struct module_load *load,
                                           int64_t loaded_by)
{
    CLEANUP(free) char *root = xformat("/proc/%d/root", (int)pid);
    CLEANUP(free) char *executable = xformat("/proc/%d/exe", (int)pid);
    struct symbols_source source = {
        .path = load->path,
        .build_id = load->build_id,
        .build_id_size = load->build_id_size,
        .root = root,

        .fallback = load->flags & REGION_MODULE_EXECUTABLE ? executable : NULL,
        .is_vdso = load->flags & REGION_MODULE_VDSO,
        .loaded_by = loaded_by,
    };
    return symbolizer_open(names->symbolizer, &source);
}

/* The functions of such a library are listed only if a stack passes through it: most are large, and never touched. */
static bool is_system_library(const struct module_load *load)
{
    return !(load->flags & REGION_MODULE_EXECUTABLE) &&
           (text_starts_with(load->path, "/usr/lib") || text_starts_with(load->path, "/lib") ||
            load->flags & REGION_MODULE_VDSO);
}

struct record_module *names_module(struct names *names, pid_t pid, const struct module_load *load, int64_t loaded_by)
{
    CLEANUP(buffer_deinit) struct buffer build_id = {0};
    buffer_put_hex(&build_id, load->build_id, load->build_id_size);
    struct symbols_module *symbols = build_id.length ? NULL : open_symbols(names, pid, load, loaded_by);
    uint64_t *id = symbols ? map_slot(&names->module_of_symbols, (uintptr_t)symbols, NULL)
                           : build_slot(names, load->path, build_id.data);
    if (!*id) {
        symbols = symbols ? symbols : open_symbols(names, pid, load, loaded_by);
        const char *path = load->flags & REGION_MODULE_VDSO ? "[vdso]" : symbols_usual_path(symbols);
        *id = add_module(names, path)->id;
        store_add_module(names->store, &(struct store_module){.id = (uint32_t)*id,
                                                              .path = path,
                                                              .build_id = build_id.length ? build_id.data : NULL,
                                                              .is_executable = load->flags & REGION_MODULE_EXECUTABLE,
                                                              .bias = load->bias,
                                                              .size = load->end - load->bias});
    }
    struct record_module *module = names->modules.items[*id - 1];
    if (!module->symbols) {
        module->symbols = symbols ? symbols : open_symbols(names, pid, load, loaded_by);
        module->is_listed = load->flags & REGION_MODULE_SONDE;
        if (!is_system_library(load))
            queue_module(names, module);
    }
    return module;
}

struct record_module *names_jit_module(struct names *names)
{
    struct record_module *module = add_module(names, "[jit]");
    store_add_module(names->store, &(struct store_module){.id = module->id, .path = module->path, .symbols = "jit"});
    return module;
}

static uint32_t add_location(struct names *names, uint32_t module, uint64_t address)
{
    VEC_PUSH(&names->unwritten, (struct store_location){.module = module, .address = address});
    return ++names->last_location;
}

uint32_t names_location(struct names *names, struct record_module *module, uint64_t address)
{
    struct recent_location *recent = &names->recent[hash_u64(address) % RECENT_LOCATIONS];
    if (recent->address == address && recent->module == module->id)
        return recent->location;
    uint64_t *entry = map_slot(&module->locations, address, NULL);
    if (!(uint32_t)*entry) {
        *entry |= add_location(names, module->id, address);
        VEC_PUSH(&module->unnamed, address);
        queue_module(names, module);
    }
    *recent = (struct recent_location){address, module->id, (uint32_t)*entry};
    return recent->location;
}

/* A function may begin with code that was inlined into it. So the address gets a second location, with one frame. */
uint32_t names_function_location(struct names *names, struct record_module *module, uint64_t address)
{
    uint32_t first = names_location(names, module, address);
    struct symbols_location found;
    symbols_resolve(module->symbols, &address, 1, &found);
    if (found.count < 2)
        return first;
    uint64_t *location = map_slot(&module->function_locations, address, NULL);
    if (!*location) {
        const struct symbols_function *function = &found.frames[found.count - 1].function;
        *location = add_location(names, module->id, address);
        write_frame(names, (uint32_t)*location, 0, module->id,
                    &(struct symbols_frame){*function, function->file, function->line});
    }
    return (uint32_t)*location;
}

uint32_t names_marker(struct names *names, const char *name)
{
    return names_marker_at(names, name, NULL, 0);
}

uint32_t names_marker_at(struct names *names, const char *name, const char *file, uint32_t line)
{
    struct symbols_frame frame = {.function.name = name, .file = file, .line = line};
    uint32_t place[] = {intern(&names->markers, name), intern(&names->markers, file ?: ""), line};
    uint64_t *location = map_slot(&names->location_of_marker, intern_bytes(&names->markers, place, sizeof place), NULL);
    if (!*location) {
        *location = add_location(names, 0, 0);
        write_frame(names, (uint32_t)*location, 0, 0, &frame);
    }
    return (uint32_t)*location;
}

bool module_is_operator_new(struct record_module *module, uint64_t address)
{
    uint64_t *entry = map_slot(&module->locations, address, NULL);
    if (!(*entry & LEAF_CHECKED)) {
        struct symbols_location location;
        symbols_resolve(module->symbols, &address, 1, &location);
        const char *name = location.count ? location.frames[location.count - 1].function.name : "";
        *entry |=
            LEAF_CHECKED | (text_equal(name, "operator new") || text_equal(name, "operator new[]") ? LEAF_IS_NEW : 0);
    }
    return *entry & LEAF_IS_NEW;
}

/* ---- Naming ---- */

static uint32_t location_of(const struct record_module *module, uint64_t address)
{
    return (uint32_t)*map_find(&module->locations, address);
}

static struct store_location *unwritten_location(struct names *names, uint32_t id)
{
    return &VEC_LAST(&names->unwritten) - (names->last_location - id);
}

static void write_locations(struct names *names)
{
    store_add_locations(names->store, names->unwritten.items, names->unwritten.count);
    names->unwritten.count = 0;
}

static void resolve_module(struct names *names, struct record_module *module)
{
    CLEANUP(free) struct symbols_location *found = xcalloc(module->unnamed.count, sizeof *found);
    symbols_resolve(module->symbols, module->unnamed.items, module->unnamed.count, found);
    for (size_t i = 0; i < module->unnamed.count; i++) {
        uint64_t address = module->unnamed.items[i];
        uint32_t id = location_of(module, address);
        names_write_frames(names, id, module->id, &found[i]);
        if (!found[i].count)
            unwritten_location(names, id)->into_function =
                (uint32_t)(address - symbols_function_start(module->symbols, address));
    }
    vec_deinit(&module->unnamed);

    enum symbols_status status = symbols_status(module->symbols);
    if (module->status != (int)status)
        store_module_status(names->store, module->id, symbols_status_name(status), symbols_hint(module->symbols));
    module->status = (int)status;
}

static void list_functions(struct names *names, struct record_module *module)
{
    size_t size = 0;
    const void *list = symbols_function_names(module->symbols, &size);
    store_module_functions(names->store, module->id, list, size);
    module->is_listed = true;
}

void names_resolve(struct names *names)
{
    VEC_FOREACH (entry, &names->queue) {
        struct record_module *module = *entry;
        if (names->show_progress)
            names->show_progress("Reading symbols", (uint64_t)(entry - names->queue.items), names->queue.count);
        if (module->unnamed.count)
            resolve_module(names, module);
        if (!module->is_listed)
            list_functions(names, module);
        module->is_queued = false;
    }
    names->queue.count = 0;
    write_locations(names);
}

void names_resolve_jit(struct names *names, struct record_module *module, struct perf_map *map, bool last)
{
    if (module->unnamed.count)
        perf_map_refresh(map);
    size_t left = 0;
    VEC_FOREACH (address, &module->unnamed) {
        struct symbols_frame frame = {.function.name = perf_map_find(map, *address)};
        if (frame.function.name)
            write_frame(names, location_of(module, *address), 0, module->id, &frame);
        else
            module->unnamed.items[left++] = *address;
    }
    module->unnamed.count = left;
    if (!last)
        return;
    if (left)
        store_module_status(names->store, module->id, "jit",
                            "have the JIT write /tmp/perf-PID.map: node --perf-basic-prof, or java "
                            "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit");
    vec_deinit(&module->unnamed);
    map_deinit(&module->locations);
}
