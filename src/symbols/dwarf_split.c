#include "symbols/dwarf_split.h"

#include "base/buffer.h"
#include "symbols/dwarf_die.h"
#include "symbols/source_path.h"

/* What a split unit needs from its skeleton. */
struct skeleton {
    uint64_t id;
    struct bytes addresses, ranges; /* the unit's own parts of the module's .debug_addr and .debug_ranges */
};

static uint8_t unit_type(Dwarf_CU *unit, uint64_t *id)
{
    uint8_t type = 0;
    dwarf_cu_info(unit, NULL, &type, NULL, NULL, id, NULL, NULL);
    return type;
}

static const char *object_name(Dwarf_Die *root)
{
    const char *name = die_string(root, DW_AT_dwo_name);
    return name ? name : die_string(root, DW_AT_GNU_dwo_name);
}

bool unit_is_skeleton(Dwarf_Die *root)
{
    return object_name(root) != NULL;
}

static bool open_unit(const struct skeleton *skeleton, struct view_sections sections, struct dwarf_view *view,
                      Dwarf_Die *root)
{
    sections.of[VIEW_ADDR] = skeleton->addresses;
    sections.of[VIEW_RANGES] = skeleton->ranges;
    dwarf_view_init_copy(view, &sections);
    Dwarf_CU *unit = NULL;
    while (view->dwarf && dwarf_get_units(view->dwarf, unit, &unit, NULL, NULL, root, NULL) == 0) {
        uint64_t id = 0;
        if (unit_type(unit, &id) == DW_UT_split_compile && id == skeleton->id)
            return true;
    }
    dwarf_view_deinit(view);
    return false;
}

/* A package's index: a hash table from unit ids to rows, and for each row its part of each section. */
struct package_index {
    uint32_t version, column_count, row_count, slot_count;
    struct bytes ids, rows, columns, offsets, sizes;
};

static uint64_t table_item(struct bytes table, uint64_t index, size_t item_size)
{
    struct cursor item = cursor_of(bytes_from(table, index * item_size));
    return cursor_uint(&item, item_size);
}

static bool read_package_index(struct bytes section, struct package_index *index)
{
    struct cursor cursor = cursor_of(section);
    index->version = cursor_u32(&cursor);
    index->column_count = cursor_u32(&cursor);
    index->row_count = cursor_u32(&cursor);
    index->slot_count = cursor_u32(&cursor);
    index->ids = cursor_take(&cursor, (uint64_t)index->slot_count * 8);
    index->rows = cursor_take(&cursor, (uint64_t)index->slot_count * 4);
    index->columns = cursor_take(&cursor, (uint64_t)index->column_count * 4);
    index->offsets = cursor_take(&cursor, index->columns.size * index->row_count);
    index->sizes = cursor_take(&cursor, index->offsets.size);
    return !cursor.failed;
}

/* Returns the unit's row in the index, counted from 1, or 0 if the package does not have the unit. */
static uint64_t find_row(const struct package_index *index, uint64_t id)
{
    for (uint64_t probes = 0; probes < index->slot_count; probes++) {
        uint64_t slot = (id + probes * (id >> 32 | 1)) & (index->slot_count - 1);
        uint64_t row = table_item(index->rows, slot, 4);
        if (!row || table_item(index->ids, slot, 8) == id)
            return row;
    }
    return 0;
}

/* DWARF calls these DW_SECT_*, which the headers of elfutils 0.183 lack. */
enum {
    COLUMN_INFO = 1,
    COLUMN_ABBREV = 3,
    COLUMN_STR_OFFSETS = 6,
    COLUMN_RNGLISTS = 8,
};

static struct bytes *column_section(struct view_sections *sections, uint64_t column, uint32_t version)
{
    switch (column) {
    case COLUMN_INFO:
        return &sections->of[VIEW_INFO];
    case COLUMN_ABBREV:
        return &sections->of[VIEW_ABBREV];
    case COLUMN_STR_OFFSETS:
        return &sections->of[VIEW_STR_OFFSETS];
    case COLUMN_RNGLISTS:
        return version >= 5 ? &sections->of[VIEW_RNGLISTS] : NULL;
    default:
        return NULL;
    }
}

/* The units of a package share one table of strings, which is too large to copy for each of them. This collects the
 * strings that one unit's offsets name, and writes the offsets anew. In DWARF 5 the offsets follow a header. */
static void extract_strings(const struct view_sections *sections, uint32_t version, struct buffer *strings,
                            struct buffer *offsets)
{
    struct bytes table = sections->of[VIEW_STR_OFFSETS];
    size_t offset_size = version >= 5 && table_item(table, 0, 4) == UINT32_MAX ? 8 : 4;
    struct cursor cursor = cursor_of(table);
    struct bytes header = cursor_take(&cursor, version >= 5 ? 2 * offset_size : 0);
    if (header.size)
        buffer_append(offsets, header.data, header.size);
    while (cursor.left >= offset_size) {
        const char *text = bytes_string(sections->of[VIEW_STR], cursor_uint(&cursor, offset_size));
        uint64_t offset = text ? strings->length : UINT64_MAX;
        buffer_append(offsets, &offset, offset_size);
        if (text)
            buffer_append(strings, text, strlen(text) + 1);
    }
}

static bool open_in_package(struct elf_file *package, const struct skeleton *skeleton, struct dwarf_view *view,
                            Dwarf_Die *root)
{
    struct package_index index;
    if (!read_package_index(elf_file_section(package, ".debug_cu_index"), &index))
        return false;
    uint64_t row = find_row(&index, skeleton->id);
    if (!row)
        return false;
    struct view_sections sections = view_sections_of_split(package);
    sections.of[VIEW_TYPES] = (struct bytes){0};
    for (uint64_t column = 0; column < index.column_count; column++) {
        struct bytes *section = column_section(&sections, table_item(index.columns, column, 4), index.version);
        uint64_t cell = (row - 1) * index.column_count + column;
        if (section)
            *section = bytes_slice(*section, table_item(index.offsets, cell, 4), table_item(index.sizes, cell, 4));
    }
    CLEANUP(buffer_deinit) struct buffer strings = {0};
    CLEANUP(buffer_deinit) struct buffer offsets = {0};
    extract_strings(&sections, index.version, &strings, &offsets);
    sections.of[VIEW_STR] = (struct bytes){(const uint8_t *)strings.data, strings.length};
    sections.of[VIEW_STR_OFFSETS] = (struct bytes){(const uint8_t *)offsets.data, offsets.length};
    return open_unit(skeleton, sections, view, root);
}

static void seek_packages(struct split_finder *finder)
{
    CLEANUP(free) char *name = xformat("%s.dwp", finder->module_path);
    CLEANUP(path_vec_deinit) path_vec paths = debug_search_split_paths(finder->search, finder->module_path, name);
    VEC_FOREACH (path, &paths) {
        struct elf_file *package = elf_file_open(*path);
        if (package)
            VEC_PUSH(&finder->packages, package);
    }
}

static bool open_in_object(struct split_finder *finder, const char *written_as, const struct skeleton *skeleton,
                           struct dwarf_view *view, Dwarf_Die *root)
{
    CLEANUP(path_vec_deinit) path_vec paths = debug_search_split_paths(finder->search, finder->module_path, written_as);
    VEC_FOREACH (path, &paths) {
        struct elf_file *object = elf_file_open(*path);
        bool is_open = object && open_unit(skeleton, view_sections_of_split(object), view, root);
        bool is_intact = elf_file_is_intact(object);
        elf_file_close(object);
        if (is_open && is_intact)
            return true;
        dwarf_view_deinit(view);
    }
    return false;
}

static uint64_t address_base(Dwarf_Die *skeleton)
{
    return die_number(skeleton, DW_AT_addr_base, die_number(skeleton, DW_AT_GNU_addr_base, 0));
}

static uint64_t range_base(Dwarf_Die *skeleton)
{
    return die_number(skeleton, DW_AT_GNU_ranges_base, UINT64_MAX);
}

static int compare_offsets(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void collect_bases(struct split_finder *finder)
{
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; dwarf_get_units(finder->linked->dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
        VEC_PUSH(&finder->address_bases, address_base(&root));
        VEC_PUSH(&finder->range_bases, range_base(&root));
    }
    VEC_SORT(&finder->address_bases, compare_offsets);
    VEC_SORT(&finder->range_bases, compare_offsets);
}

/* DWARF 4 does not say how long a unit's part of a section is. It ends at the latest where the next one begins. */
static struct bytes part_from(struct bytes section, const offset_vec *bases, uint64_t base)
{
    size_t low = 0, high = bases->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (bases->items[middle] <= base)
            low = middle + 1;
        else
            high = middle;
    }
    uint64_t end = low < bases->count ? MIN(bases->items[low], section.size) : section.size;
    return bytes_slice(section, base, end - base);
}

bool split_finder_open(struct split_finder *finder, Dwarf_Die *skeleton, struct dwarf_view *view, Dwarf_Die *root)
{
    if (!finder->is_prepared) {
        finder->is_prepared = true;
        seek_packages(finder);
        collect_bases(finder);
    }
    const struct view_sections *linked = &finder->linked->sections;
    struct skeleton wanted = {
        .addresses = part_from(linked->of[VIEW_ADDR], &finder->address_bases, address_base(skeleton)),
        .ranges = part_from(linked->of[VIEW_RANGES], &finder->range_bases, range_base(skeleton)),
    };
    unit_type(skeleton->cu, &wanted.id);
    VEC_FOREACH (package, &finder->packages)
        if (open_in_package(*package, &wanted, view, root))
            return true;
    CLEANUP(free) char *path = path_resolve(die_string(skeleton, DW_AT_comp_dir), object_name(skeleton));
    return open_in_object(finder, path, &wanted, view, root);
}

bool split_finder_is_intact(const struct split_finder *finder)
{
    bool intact = true;
    VEC_FOREACH (file, &finder->packages)
        intact = intact && elf_file_is_intact(*file);
    return intact;
}

void split_finder_deinit(struct split_finder *finder)
{
    VEC_FOREACH (file, &finder->packages)
        elf_file_close(*file);
    vec_deinit(&finder->packages);
    vec_deinit(&finder->address_bases);
    vec_deinit(&finder->range_bases);
}
