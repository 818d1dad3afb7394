/* Turns the region's module loads and stack nodes into the store's locations and stacks. */
#include "record/state.h"

#include "base/clock.h"
#include "symbols/perf_map.h"

enum {
    MAX_WALK = 2 * REGION_MAX_DEPTH, /* no runtime writes a longer chain: it must be a cycle */
    MAX_ALLOCATOR_FRAMES = 8,
};

/* The Unix time after which a change to the module's file means that it is another one. An executable was loaded
 * before its image began; file times lag by a kernel tick, or a little more. */
static int64_t loaded_by(const struct image *image, const struct module_load *load)
{
    int64_t now = clock_realtime_ns();
    if (!(load->flags & REGION_MODULE_EXECUTABLE))
        return now;
    struct timespec tick = {0};
    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    return now - (int64_t)(recorder_now() - image->started) - 2 * tick.tv_nsec;
}

struct record_module *image_module(struct image *image, const struct module_load *load)
{
    return names_module(image->recorder->names, image->pid, load, loaded_by(image, load));
}

struct record_module *recorder_module(struct recorder *recorder, pid_t pid, const struct module_load *load)
{
    return names_module(recorder->names, pid, load, 0);
}

uint32_t recorder_location(struct recorder *recorder, struct record_module *module, uint64_t address)
{
    return names_location(recorder->names, module, address);
}

uint32_t recorder_marker(struct recorder *recorder, const char *name)
{
    return names_marker(recorder->names, name);
}

uint32_t recorder_marker_at(struct recorder *recorder, const char *name, const char *file, uint32_t line)
{
    return names_marker_at(recorder->names, name, file, line);
}

static const struct loaded_module *open_module(struct image *image, region_ref ref)
{
    union {
        struct region_module module;
        char bytes[REGION_PAGE_SIZE];
    } copy;
    const struct region_module *module = &copy.module;
    if (!pages_copy_record(image, ref, &copy.module.record) || module->record.kind != REGION_RECORD_MODULE)
        return NULL;
    struct module_load load = {
        .path = module->path,
        .build_id = module->build_id,
        .build_id_size = MIN(module->build_id_size, sizeof module->build_id),
        .bias = module->bias,
        .start = module->start,
        .end = module->end,
        .flags = module->flags,
    };
    map_put(&image->module_of_ref, ref, image->modules.count);
    VEC_PUSH(&image->modules, (struct loaded_module){image_module(image, &load), load.bias, load.start, load.end,
                                                     load.flags & REGION_MODULE_SONDE});
    return &VEC_LAST(&image->modules);
}

const struct loaded_module *stacks_module(struct image *image, region_ref ref)
{
    uint64_t index;
    if (map_get(&image->module_of_ref, ref, &index))
        return &image->modules.items[index];
    return ref ? open_module(image, ref) : NULL;
}

static uint32_t locate(struct image *image, const struct loaded_module *load, uint64_t address)
{
    struct recorder *recorder = image->recorder;
    if (load)
        return names_location(recorder->names, load->module, address - load->bias);
    if (!image->jit) {
        image->jit = names_jit_module(recorder->names);
        int64_t started = recorder->unix_at_start + (int64_t)(image->started - recorder->started);
        image->perf_map = perf_map_create(image->pid, recorder->settings.mode == RECORD_RUN ? started : 0);
    }
    return names_location(recorder->names, image->jit, address);
}

uint32_t image_location(struct image *image, region_ref module, uint64_t address)
{
    return locate(image, stacks_module(image, module), address);
}

uint32_t image_function_location(struct image *image, region_ref module, uint64_t address)
{
    const struct loaded_module *load = stacks_module(image, module);
    return load ? names_function_location(image->recorder->names, load->module, address - load->bias)
                : locate(image, NULL, address);
}

const char *image_module_path(struct image *image, region_ref module)
{
    const struct loaded_module *load = stacks_module(image, module);
    return load ? record_module_path(load->module) : NULL;
}

struct symbols_location image_symbols(struct image *image, region_ref module, uint64_t address)
{
    struct symbols_location location = {0};
    const struct loaded_module *load = stacks_module(image, module);
    if (load)
        symbols_resolve(record_module_symbols(load->module), &(uint64_t){address - load->bias}, 1, &location);
    return location;
}

static const struct loaded_module *load_at(const struct image *image, uint64_t address)
{
    for (size_t i = image->modules.count; i-- > 0;) {
        const struct loaded_module *load = &image->modules.items[i];
        if (address >= load->start && address < load->end)
            return load;
    }
    return NULL;
}

uint32_t image_location_at(struct image *image, uint64_t address)
{
    return locate(image, load_at(image, address), address);
}

struct record_module *image_module_at(struct image *image, uint64_t *address)
{
    const struct loaded_module *load = load_at(image, *address);
    if (!load || load->is_sonde)
        return NULL;
    *address -= load->bias;
    return load->module;
}

/* A node, copied out of the region, and the place where its stack's id is kept. */
struct found_node {
    struct region_node node;
    struct known_page *page;
    uint32_t *stack;
};

static inline bool find_node(struct image *image, region_ref ref, struct found_node *out)
{
    size_t offset = ref_offset(ref);
    if (ref < REGION_ROOTS || offset < sizeof(struct region_page))
        return false;
    struct known_page *page = ref_page(ref) < image->pages.count ? image->pages.items[ref_page(ref)] : NULL;
    page = page ? page : pages_find(image, ref_page(ref), REGION_PAGE_NODES);
    if (!page || page->kind != REGION_PAGE_NODES)
        return false;
    uint32_t *stacks = page->saved ? page->saved : page_saved(page, REGION_NODES_PER_PAGE * sizeof *stacks);
    size_t index = (offset - sizeof(struct region_page)) / sizeof(struct region_node);
    *out = (struct found_node){((const struct region_node_page *)page->shared)->nodes[index], page, &stacks[index]};
    return true;
}

static uint32_t root_stack(struct image *image, region_ref root)
{
    if (root == REGION_ROOT_WHOLE)
        return 0;
    const char *name = root == REGION_ROOT_TRUNCATED ? "[truncated]" : "[incomplete]";
    return store_stack(image->store, 0, names_marker(image->recorder->names, name));
}

uint32_t image_stack(struct image *image, region_ref node)
{
    struct found_node path[MAX_WALK];
    size_t depth = 0;
    uint32_t stack = 0;
    while (!stack && depth < MAX_WALK && find_node(image, node, &path[depth])) {
        stack = *path[depth].stack;
        if (!stack)
            node = path[depth++].node.parent;
    }
    if (!stack)
        stack = root_stack(image, node);
    const struct loaded_module *load = NULL;
    for (region_ref module = 0; depth-- > 0;) {
        if (module != path[depth].node.module) { /* Neighbouring frames are mostly in one module. */
            module = path[depth].node.module;
            load = stacks_module(image, module);
        }
        if (!load || !load->is_sonde)
            stack = store_stack(image->store, stack, locate(image, load, path[depth].node.address));
        *path[depth].stack = stack;
    }
    return stack ? stack : root_stack(image, REGION_ROOT_INCOMPLETE);
}

region_ref stacks_skip_allocator(struct image *image, region_ref node)
{
    struct found_node found;
    for (int i = 0; i < MAX_ALLOCATOR_FRAMES && find_node(image, node, &found); i++) {
        const struct loaded_module *load = stacks_module(image, found.node.module);
        if (!load || !(load->is_sonde || module_is_operator_new(load->module, found.node.address - load->bias)))
            break;
        node = found.node.parent;
    }
    return node;
}

/* Returns false once the callback has. */
static bool visit_node(struct image *image, const struct region_node *node, frame_callback *callback, void *context)
{
    const struct loaded_module *load = stacks_module(image, node->module);
    if (!load) {
        struct symbols_frame jit = {.function.name =
                                        image->perf_map ? perf_map_find(image->perf_map, node->address) : NULL};
        return callback(context, "[jit]", jit.function.name ? &jit : NULL);
    }
    if (load->is_sonde)
        return true;
    const char *path = record_module_path(load->module);
    struct symbols_location location = image_symbols(image, node->module, node->address);
    for (size_t i = 0; i < location.count; i++) {
        if (!callback(context, path, &location.frames[i]))
            return false;
    }
    return location.count || callback(context, path, NULL);
}

void stacks_visit(struct image *image, region_ref node, frame_callback *callback, void *context)
{
    struct found_node found;
    for (int i = 0; i < MAX_WALK && find_node(image, node, &found); i++, node = found.node.parent) {
        if (!visit_node(image, &found.node, callback, context))
            return;
    }
}

void stacks_mark(struct image *image, region_ref node, struct map *seen)
{
    for (struct found_node found; find_node(image, node, &found); node = found.node.parent) {
        bool added;
        map_slot(seen, node, &added);
        if (!added)
            return;
        found.page->is_needed = true;
    }
}
