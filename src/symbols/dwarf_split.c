#include "symbols/dwarf_split.h"

#include "symbols/dwarf_die.h"
#include "symbols/source_path.h"

struct skeleton {
    uint64_t id;
    struct bytes addresses, ranges; /* from where the unit's own begin */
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
    dwarf_view_init(view, &sections);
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

/* Rows count from 1; 0 if the unit is absent. */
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

static struct bytes *column_section(struct view_sections *sections, uint64_t column, uint32_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return &sections->of[VIEW_INFO];
    case DW_SECT_ABBREV:
        return &sections->of[VIEW_ABBREV];
    case DW_SECT_STR_OFFSETS:
        return &sections->of[VIEW_STR_OFFSETS];
    case DW_SECT_RNGLISTS:
        return version >= 5 ? &sections->of[VIEW_RNGLISTS] : NULL;
    default:
        return NULL;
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
    struct view_sections sections = view_sections_of(package, ".dwo");
    sections.of[VIEW_TYPES] = (struct bytes){0};
    for (uint64_t column = 0; column < index.column_count; column++) {
        struct bytes *section = column_section(&sections, table_item(index.columns, column, 4), index.version);
        uint64_t cell = (row - 1) * index.column_count + column;
        if (section)
            *section = bytes_slice(*section, table_item(index.offsets, cell, 4), table_item(index.sizes, cell, 4));
    }
    return open_unit(skeleton, sections, view, root);
}

static void seek_packages(struct split_finder *finder)
{
    finder->has_sought_packages = true;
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
        if (object && open_unit(skeleton, view_sections_of(object, ".dwo"), view, root)) {
            VEC_PUSH(&finder->objects, object);
            return true;
        }
        elf_file_close(object);
    }
    return false;
}

bool split_finder_open(struct split_finder *finder, Dwarf_Die *skeleton, struct dwarf_view *view, Dwarf_Die *root)
{
    uint64_t address_base = die_number(skeleton, DW_AT_addr_base, die_number(skeleton, DW_AT_GNU_addr_base, 0));
    struct skeleton wanted = {
        .addresses = bytes_from(finder->linked->of[VIEW_ADDR], address_base),
        .ranges = bytes_from(finder->linked->of[VIEW_RANGES], die_number(skeleton, DW_AT_GNU_ranges_base, 0)),
    };
    unit_type(skeleton->cu, &wanted.id);
    if (!finder->has_sought_packages)
        seek_packages(finder);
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
    VEC_FOREACH (file, &finder->objects)
        intact = intact && elf_file_is_intact(*file);
    return intact;
}

void split_finder_deinit(struct split_finder *finder)
{
    VEC_FOREACH (file, &finder->packages)
        elf_file_close(*file);
    VEC_FOREACH (file, &finder->objects)
        elf_file_close(*file);
    vec_deinit(&finder->packages);
    vec_deinit(&finder->objects);
}
