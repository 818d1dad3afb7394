#include "record/retained/graph.h"

#include "base/cursor.h"
#include "base/files.h"
#include "base/system_code.h"
#include "base/text.h"
#include "record/names/names.h"
#include "store/retained_names.h"

enum {
    MOST_KINDS = 1 << 24,
    FARTHEST_WORD = UINT32_MAX >> REGION_GRAPH_INNER_BITS,
    MOST_ITEMS = INT32_MAX,
    PARTS_BETWEEN_ADVICE = 256,
};

struct graph *graph_create(struct image *image)
{
    struct graph *graph = xcalloc(1, sizeof *graph);
    graph->image = image;
    graph->types = types_create();
    intern(&graph->names, "");
    return graph;
}

void graph_destroy(struct graph *graph)
{
    if (!graph)
        return;
    struct map_entry early;
    for (size_t at = 0; map_next(&graph->early_parts, &at, &early);)
        free((void *)early.value);
    map_deinit(&graph->early_parts);
    types_destroy(graph->types);
    interner_deinit(&graph->names);
    interner_deinit(&graph->kind_keys);
    interner_deinit(&graph->root_keys);
    vec_deinit(&graph->blocks);
    vec_deinit(&graph->kinds);
    vec_deinit(&graph->roots);
    vec_deinit(&graph->first);
    vec_deinit(&graph->targets);
    vec_deinit(&graph->places);
    vec_deinit(&graph->root_pointers);
    map_deinit(&graph->name_of_thread);
    map_deinit(&graph->kind_of_cell);
    map_deinit(&graph->class_of_vtable);
    map_deinit(&graph->kind_with_class);
    free(graph);
}

static uint32_t take_name(struct graph *graph, char *text)
{
    uint32_t name = intern(&graph->names, text);
    free(text);
    return name;
}

/* ---- Blocks ---- */

static bool is_own_frame(const char *module_path, const struct symbols_frame *frame)
{
    static const char *const libraries[] = {"std::*",    "__gnu_cxx::*", "alloc::*", "core::*", "hashbrown::*",
                                            "<alloc::*", "<std::*",      "<core::*", "_start",  NULL};
    return !is_system_module(module_path) && !(frame->file && is_system_source(frame->file)) &&
           !matches_any(libraries, frame->function.name) && !is_allocator_wrapper(frame->function.name);
}

/* The site of a block is the innermost frame of the user's own, or failing that the innermost that is no allocator. */
static bool find_site(void *context, const char *module_path, const struct symbols_frame *frame)
{
    struct symbols_frame *site = context, unnamed = {.function.name = path_basename(module_path)};
    frame = frame ?: &unnamed;
    bool is_own = is_own_frame(module_path, frame);
    if (is_own || (!site->function.name && !is_allocator_wrapper(frame->function.name)))
        *site = *frame;
    return !is_own;
}

/* How much of a function's name comes before its own template arguments, which can fill many lines. */
static int length_without_arguments(const char *name)
{
    int length = (int)strlen(name), depth = 0;
    if (!text_ends_with(name, ">") || strstr(name, "operator"))
        return length;
    for (int at = length - 1; at > 0; at--)
        if ((depth += (name[at] == '>') - (name[at] == '<')) == 0)
            return at >= 2 && name[at - 1] == ':' ? at - 2 : at;
    return length;
}

static uint32_t add_kind(struct graph *graph, struct block_kind kind)
{
    uint32_t id = intern_bytes(&graph->kind_keys, &kind, sizeof kind);
    if (id == graph->kinds.count)
        VEC_PUSH(&graph->kinds, kind);
    graph->is_damaged |= id >= MOST_KINDS;
    return id;
}

static uint32_t kind_of_cell(struct graph *graph, region_ref cell)
{
    bool is_new;
    uint64_t *id = map_slot(&graph->kind_of_cell, cell, &is_new);
    if (!is_new)
        return (uint32_t)*id;
    struct block_kind kind = {0};
    struct symbols_frame site = {0};
    graph->is_damaged |= !image_cell_key(graph->image, cell, &kind.key);
    image_cell_frames(graph->image, cell, find_site, &site);
    const char *function = site.function.name ?: "unknown code";
    CLEANUP(free) char *name = xformat(RETAINED_SITE_PREFIX "%.*s]", length_without_arguments(function), function);
    kind.key.stack = 0;
    kind.site = recorder_marker_at(image_recorder(graph->image), name, site.file, site.line);
    return (uint32_t)(*id = add_kind(graph, kind));
}

/* The block of make_shared<T>() has the vtable of a class of libstdc++'s, whose first argument is T. */
static char *describe_class(const char *name)
{
    static const char counted[] = "std::_Sp_counted_ptr_inplace<";
    const char *end = text_starts_with(name, counted) ? strstr(name, ", std::allocator<void>, (") : NULL;
    if (end)
        return xformat("[shared_ptr to %.*s]", (int)(end - name - strlen(counted)), name + strlen(counted));
    return xformat("[class %s]", name);
}

static uint32_t class_of_vtable(struct graph *graph, uint64_t address)
{
    static const char prefix[] = "vtable for ";
    bool is_new;
    uint64_t *name = map_slot(&graph->class_of_vtable, address, &is_new);
    struct record_module *module = is_new ? image_module_at(graph->image, &address) : NULL;
    struct data_symbol symbol;
    if (module && types_find_symbol(graph->types, record_module_symbols(module), address, false, &symbol) &&
        text_starts_with(symbol.name, prefix))
        *name = take_name(graph, describe_class(symbol.name + strlen(prefix)));
    return (uint32_t)*name;
}

static void set_class(struct graph *graph, struct graph_block *block, uint32_t class_name)
{
    bool is_new;
    uint64_t *id = map_slot(&graph->kind_with_class, map_pair(block->kind, class_name), &is_new);
    if (is_new) {
        struct block_kind kind = graph->kinds.items[block->kind];
        kind.class_name = class_name;
        *id = add_kind(graph, kind);
    }
    block->kind = *id;
}

/* ---- Roots ---- */

/* Roots are the same if these are. Variables of one name are told apart by the last two. */
struct root_key {
    uint32_t name, rank;
    uint64_t module, start;
};

static uint32_t add_root(struct graph *graph, struct root_key key, bool is_thread)
{
    uint32_t id = intern_bytes(&graph->root_keys, &key, sizeof key);
    if (id == graph->roots.count)
        VEC_PUSH(&graph->roots, (struct graph_root){key.name, 0, key.rank, is_thread});
    return id;
}

static uint32_t plain_root(struct graph *graph, const char *name, enum root_rank rank)
{
    return add_root(graph, (struct root_key){intern(&graph->names, name), rank}, false);
}

/* Finds the root that a word of a module's data belongs to, and makes `offset` count from the start of that. */
static uint32_t variable_root(struct graph *graph, uint64_t *offset)
{
    bool is_thread_local = graph->holder.kind == REGION_HELD_BY_THREAD_LOCAL;
    uint64_t address = is_thread_local ? graph->holder.address : *offset;
    struct record_module *module = image_module_at(graph->image, &address);
    if (!module)
        return plain_root(graph, "[other variables]", RANK_OTHER);
    struct symbols_module *symbols = record_module_symbols(module);
    const char *path = record_module_path(module);
    /* The system's libraries keep stale pointers, as malloc does to its free chunks. */
    enum root_rank rank = is_system_module(path) ? RANK_OTHER : RANK_VARIABLE;
    struct data_symbol symbol;
    address = is_thread_local ? *offset : address;
    if (!types_find_symbol(graph->types, symbols, address, is_thread_local, &symbol)) {
        CLEANUP(free) char *name = xformat("[variables of %s]", path_basename(path));
        return plain_root(graph, name, rank);
    }
    size_t before = graph->roots.count;
    uint32_t root = add_root(
        graph, (struct root_key){intern(&graph->names, symbol.name), rank, (uintptr_t)module, symbol.start}, false);
    if (root == before && rank == RANK_VARIABLE)
        graph->roots.items[root].type = types_of_variable(graph->types, symbols, symbol.start, is_thread_local);
    *offset = address - symbol.start;
    return root;
}

/* Returns the name of the user's function at a code address, or 0 if the code is not theirs. */
static uint32_t own_function_at(struct graph *graph, uint64_t address)
{
    struct record_module *module = address ? image_module_at(graph->image, &address) : NULL;
    if (!module || is_system_module(record_module_path(module)))
        return 0;
    struct symbols_location found;
    symbols_resolve(record_module_symbols(module), &address, 1, &found);
    for (size_t i = 0; i < found.count; i++)
        if (is_own_frame(record_module_path(module), &found.frames[i]))
            return take_name(graph, xformat("[stack of %s]", found.frames[i].function.name));
    return 0;
}

static void begin_thread(struct graph *graph, uint32_t serial)
{
    bool is_frame = graph->holder.kind == REGION_HELD_BY_FRAME;
    uint32_t function = is_frame ? own_function_at(graph, graph->holder.address) : 0;
    uint64_t *name = map_slot(&graph->name_of_thread, serial, NULL);
    if (!*name) {
        CLEANUP(free) char *thread = serial ? image_thread_name(graph->image, serial) : NULL;
        *name = take_name(graph, thread ? xformat("[thread %s]", thread) : xstrdup("[thread]"));
    }
    enum root_rank rank = function ? RANK_FUNCTION : is_frame || !serial ? RANK_LAST_RESORT : RANK_OTHER;
    graph->holder.root = add_root(graph, (struct root_key){(uint32_t)*name, rank}, true);
    graph->holder.function = function ?: intern(&graph->names, is_frame ? "[stack]" : "[thread-local]");
}

static void begin_root(struct graph *graph, uint64_t kind, uint64_t serial, uint64_t address)
{
    static const char *const names[REGION_ROOT_KINDS] = {
        [REGION_HELD_BY_MAPPING] = "[mapped memory]",
        [REGION_HELD_BY_POOL] = "[pool]",
        [REGION_HELD_BY_SYSTEM] = "[loader and environment]",
        [REGION_HELD_BY_UNKNOWN] = "[unknown memory]",
    };
    if ((graph->is_damaged |= kind >= REGION_ROOT_KINDS))
        return;
    graph->holder = (__typeof__(graph->holder)){.has_begun = true, .kind = kind, .address = address};
    if (names[kind])
        graph->holder.root =
            plain_root(graph, names[kind], kind == REGION_HELD_BY_UNKNOWN ? RANK_UNKNOWN_MEMORY : RANK_OTHER);
    else if (kind == REGION_HELD_BY_FRAME || kind == REGION_HELD_BY_THREAD_DATA)
        begin_thread(graph, (uint32_t)serial);
}

/* ---- Pointers ---- */

static uint32_t pack_place(uint64_t word, uint64_t place)
{
    return (uint32_t)(MIN(word, FARTHEST_WORD) << REGION_GRAPH_INNER_BITS | (place & REGION_GRAPH_FAR_INSIDE));
}

static void add_pointer(struct graph *graph, uint32_t target, uint64_t place)
{
    uint64_t word = place >> REGION_GRAPH_INNER_BITS;
    if (!graph->holder.has_begun) {
        VEC_PUSH(&graph->targets, target);
        VEC_PUSH(&graph->places, pack_place(word, place));
        return;
    }
    uint32_t root = graph->holder.root;
    if (graph->holder.kind == REGION_HELD_BY_VARIABLES || graph->holder.kind == REGION_HELD_BY_THREAD_LOCAL) {
        uint64_t offset = word * REGION_GRAPH_WORD;
        root = variable_root(graph, &offset);
        word = offset / REGION_GRAPH_WORD;
    } else {
        word = graph->holder.function;
    }
    VEC_PUSH(&graph->root_pointers, (struct root_pointer){root, target, pack_place(word, place)});
}

static void read_item(struct graph *graph, struct cursor *cursor)
{
    uint64_t head = cursor_varint(cursor), value = head >> REGION_GRAPH_ITEM_BITS;
    enum region_graph_item item = head & ((1 << REGION_GRAPH_ITEM_BITS) - 1);
    if (item == REGION_GRAPH_BLOCK) {
        graph->last_cell = region_graph_apply(graph->last_cell, cursor_varint(cursor));
        VEC_PUSH(&graph->blocks, (struct graph_block){value, kind_of_cell(graph, graph->last_cell)});
        VEC_PUSH(&graph->first, (uint32_t)graph->targets.count);
    } else if (!graph->blocks.count) {
        graph->is_damaged = true;
    } else if (item == REGION_GRAPH_POINTER) {
        graph->last_target = region_graph_apply(graph->last_target, value);
        add_pointer(graph, graph->last_target, cursor_varint(cursor));
    } else if (item == REGION_GRAPH_VTABLE) {
        set_class(graph, &VEC_LAST(&graph->blocks), class_of_vtable(graph, value));
    } else {
        uint64_t serial = cursor_varint(cursor);
        begin_root(graph, value, serial, cursor_varint(cursor));
    }
}

static void read_part(struct graph *graph, const struct region_graph_part *part)
{
    graph->part_count++;
    graph->is_damaged |= graph->blocks.count + graph->targets.count + graph->root_pointers.count > MOST_ITEMS;
    struct cursor cursor = cursor_over(part->bytes, part->length);
    while (!graph->is_damaged && cursor.left)
        read_item(graph, &cursor);
    graph->is_damaged |= cursor.failed;
    if (graph->part_count % PARTS_BETWEEN_ADVICE == 0) {
        prefer_huge_pages(graph->blocks.items, graph->blocks.capacity * sizeof *graph->blocks.items);
        prefer_huge_pages(graph->first.items, graph->first.capacity * sizeof(uint32_t));
        prefer_huge_pages(graph->targets.items, graph->targets.capacity * sizeof(uint32_t));
        prefer_huge_pages(graph->places.items, graph->places.capacity * sizeof(uint32_t));
    }
}

void graph_add_part(struct graph *graph, const struct collected_record *record)
{
    const struct region_graph_part *part = (const struct region_graph_part *)record->record;
    graph->is_damaged |= record->size < sizeof *part || part->length > record->size - sizeof *part ||
                         part->number < graph->part_count || map_find(&graph->early_parts, part->number);
    if (graph->is_damaged)
        return;
    if (part->number > graph->part_count) {
        map_put(&graph->early_parts, part->number, (uintptr_t)memcpy(xmalloc(record->size), part, record->size));
        return;
    }
    read_part(graph, part);
    for (uint64_t copy; map_get(&graph->early_parts, graph->part_count, &copy); free((void *)copy)) {
        map_remove(&graph->early_parts, graph->part_count);
        read_part(graph, (const struct region_graph_part *)copy);
    }
}

/* A function lends its pointers to those that it calls, so of a thread's frames only the outermost holds each block. */
static void drop_lent_pointers(struct graph *graph)
{
    CLEANUP(map_deinit) struct map held = {0};
    for (size_t i = graph->root_pointers.count; i-- > 0;) {
        struct root_pointer *pointer = &graph->root_pointers.items[i];
        bool is_new = true;
        if (graph->roots.items[pointer->root].rank == RANK_FUNCTION)
            map_slot(&held, map_pair(pointer->root, pointer->target), &is_new);
        if (!is_new)
            pointer->root = NO_NODE;
    }
}

static void append_roots(struct graph *graph)
{
    uint32_t blocks = (uint32_t)graph->blocks.count, roots = (uint32_t)graph->roots.count;
    VEC_RESIZE(&graph->first, (size_t)blocks + roots + 2);
    uint32_t *first = graph->first.items + blocks, end = (uint32_t)graph->targets.count;
    VEC_FOREACH (pointer, &graph->root_pointers)
        if (pointer->root != NO_NODE)
            first[pointer->root]++;
    for (uint32_t root = 0; root <= roots; root++)
        first[root] = end += first[root];
    first[roots + 1] = end + roots;
    VEC_RESIZE(&graph->targets, (size_t)end + roots);
    VEC_RESIZE(&graph->places, (size_t)end + roots);
    VEC_FOREACH (pointer, &graph->root_pointers) {
        if (pointer->root != NO_NODE) {
            graph->targets.items[--first[pointer->root]] = pointer->target;
            graph->places.items[first[pointer->root]] = pointer->place;
        }
    }
    for (uint32_t root = 0; root < roots; root++)
        graph->targets.items[end + root] = blocks + root;
    vec_deinit(&graph->root_pointers);
}

bool graph_finish(struct graph *graph, uint64_t part_count, uint64_t block_count)
{
    VEC_FOREACH (target, &graph->targets)
        graph->is_damaged |= *target >= block_count;
    VEC_FOREACH (pointer, &graph->root_pointers)
        graph->is_damaged |= pointer->target >= block_count;
    if (graph->is_damaged || part_count != graph->part_count || block_count != graph->blocks.count)
        return false;
    drop_lent_pointers(graph);
    append_roots(graph);
    return true;
}
