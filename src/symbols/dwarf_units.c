#include "symbols/dwarf_units.h"

#include "symbols/dwarf_die.h"
#include "symbols/unit_ranges.h"

static void note_problem(struct dwarf_units *units, const char *format, ...) PRINTF_LIKE(2);
static void note_problem(struct dwarf_units *units, const char *format, ...)
{
    if (units->problem)
        return;
    va_list arguments;
    va_start(arguments, format);
    units->problem = xvformat(format, arguments);
    va_end(arguments);
}

static void note_libdw_error(struct dwarf_units *units)
{
    note_problem(units, "libdw says \"%s\"", dwarf_errmsg(-1));
}

static void open_view(struct dwarf_units *units, struct dwarf_view *view, struct elf_file *file, struct cache *cache)
{
    dwarf_view_init(view, file, cache);
    if (view->damaged_section)
        note_problem(units, "%s cannot be decompressed", view->damaged_section);
    if (!view->dwarf)
        note_libdw_error(units);
}

void dwarf_units_init(struct dwarf_units *units, struct elf_file *file, struct elf_file *shared_file,
                      const struct debug_search *search, struct cache *cache, const char *module_path)
{
    *units = (struct dwarf_units){.file = file};
    units->split_finder = (struct split_finder){.search = search, .module_path = module_path, .linked = &units->view};
    open_view(units, &units->view, file, cache);
    if (!units->view.dwarf)
        return;
    if (shared_file) {
        open_view(units, &units->shared_view, shared_file, cache);
        dwarf_setalt(units->view.dwarf, units->shared_view.dwarf);
    }
    Dwarf_CU *first;
    if (dwarf_get_units(units->view.dwarf, NULL, &first, NULL, NULL, NULL, NULL) != 0)
        note_problem(units, "libdw finds no unit in .debug_info");
}

bool dwarf_units_are_intact(const struct dwarf_units *units)
{
    return dwarf_view_is_intact(&units->view) && dwarf_view_is_intact(&units->shared_view) &&
           split_finder_is_intact(&units->split_finder);
}

static void unit_destroy(struct dwarf_unit *unit)
{
    dwarf_view_deinit(&unit->split);
    line_table_deinit(&unit->lines);
    vec_deinit(&unit->code);
    vec_deinit(&unit->named);
    range_map_deinit(&unit->ranges);
    free(unit);
}

void dwarf_units_deinit(struct dwarf_units *units)
{
    VEC_FOREACH (unit, &units->units)
        unit_destroy(*unit);
    vec_deinit(&units->units);
    map_deinit(&units->by_handle);
    range_map_deinit(&units->ranges);
    range_map_deinit(&units->listed_ranges);
    dwarf_view_deinit(&units->view);
    dwarf_view_deinit(&units->shared_view);
    split_finder_deinit(&units->split_finder);
    free(units->problem);
}

static uint32_t unit_index(struct dwarf_units *units, Dwarf_CU *handle)
{
    bool is_new;
    uint64_t *index = map_slot(&units->by_handle, (uintptr_t)handle, &is_new);
    if (is_new) {
        struct dwarf_unit *unit = xcalloc(1, sizeof *unit);
        dwarf_cu_die(handle, &unit->linked_root, NULL, NULL, NULL, NULL, NULL, NULL);
        *index = units->units.count;
        VEC_PUSH(&units->units, unit);
    }
    return (uint32_t)*index;
}

struct dwarf_unit *dwarf_units_get(struct dwarf_units *units, Dwarf_CU *handle)
{
    uint32_t index = unit_index(units, handle);
    return units->units.items[index];
}

/* `default_base` is for a split unit, whose range lists count from an address that only its skeleton knows. */
static bool add_ranges(const struct dwarf_units *units, Dwarf_Die *die, uint64_t default_base, struct range_map *map,
                       uint32_t value)
{
    bool added = false;
    Dwarf_Addr base = 0, start, end;
    if (default_base && !dwarf_hasattr(die, DW_AT_ranges))
        default_base = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        uint64_t shift = base ? 0 : default_base;
        if (elf_file_is_code(units->file, start + shift)) {
            range_map_add(map, start + shift, end + shift, value);
            added = true;
        }
    }
    return added;
}

void dwarf_units_add_all(struct dwarf_units *units)
{
    if (units->has_all_units || !units->view.dwarf)
        return;
    units->has_all_units = true;
    Dwarf_CU *handle = NULL;
    Dwarf_Die root;
    uint8_t type;
    int status;
    while ((status = dwarf_get_units(units->view.dwarf, handle, &handle, NULL, &type, &root, NULL)) == 0) {
        if (!type || dwarf_tag(&root) == DW_TAG_invalid)
            note_problem(units, "a unit is damaged, or is of a kind that libdw does not know");
        else if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_ranges(units, &root, 0, &units->ranges, unit_index(units, handle));
    }
    if (status < 0)
        note_libdw_error(units);
}

/* .debug_aranges saves a look at every unit, but clang omits it. */
static struct dwarf_unit *find_by_aranges(struct dwarf_units *units, uint64_t address)
{
    if (!units->has_listed_ranges)
        unit_ranges_read(units->view.sections.of[VIEW_ARANGES], units->file, &units->listed_ranges);
    units->has_listed_ranges = true;
    const struct range *range = range_map_find(&units->listed_ranges, address);
    Dwarf_Off next;
    size_t header_size;
    Dwarf_Die root;
    if (!range ||
        dwarf_next_unit(units->view.dwarf, range->value, &next, &header_size, NULL, NULL, NULL, NULL, NULL, NULL) !=
            0 ||
        !dwarf_offdie(units->view.dwarf, range->value + header_size, &root))
        return NULL;
    return dwarf_units_get(units, root.cu);
}

struct dwarf_unit *dwarf_units_find(struct dwarf_units *units, uint64_t address)
{
    struct dwarf_unit *unit = units->view.dwarf ? find_by_aranges(units, address) : NULL;
    if (unit)
        return unit;
    dwarf_units_add_all(units);
    const struct range *range = range_map_find(&units->ranges, address);
    return range ? units->units.items[range->value] : NULL;
}

Dwarf_Die *dwarf_unit_root(struct dwarf_units *units, struct dwarf_unit *unit)
{
    if (unit->root.cu)
        return &unit->root;
    unit->root = unit->linked_root;
    if (!unit_is_skeleton(&unit->linked_root))
        return &unit->root;
    Dwarf_Die root;
    if (split_finder_open(&units->split_finder, &unit->linked_root, &unit->split, &root)) {
        unit->root = root;
        uint32_t index = unit_index(units, unit->linked_root.cu);
        map_put(&units->by_handle, (uintptr_t)root.cu, index);
    } else {
        units->lacks_split_units = true;
    }
    return &unit->root;
}

struct line_table *dwarf_unit_lines(struct dwarf_units *units, struct dwarf_unit *unit)
{
    if (unit->has_lines)
        return &unit->lines;
    unit->has_lines = true;
    Dwarf *owner = dwarf_cu_getdwarf(unit->linked_root.cu);
    bool is_shared = owner == units->shared_view.dwarf;
    if ((!is_shared && owner != units->view.dwarf) || !dwarf_hasattr(&unit->linked_root, DW_AT_stmt_list))
        return &unit->lines;
    const struct view_sections *view = is_shared ? &units->shared_view.sections : &units->view.sections;
    struct line_sections sections = {view->of[VIEW_LINE], view->of[VIEW_LINE_STR], view->of[VIEW_STR]};
    if (!line_table_init(&unit->lines, &sections, die_number(&unit->linked_root, DW_AT_stmt_list, UINT64_MAX),
                         die_string(&unit->linked_root, DW_AT_comp_dir), is_shared ? NULL : units->file))
        note_problem(units, "a line table is damaged or missing");
    return &unit->lines;
}

/* The position of a walk over the entries of one unit. */
struct walk {
    const struct dwarf_units *units;
    struct dwarf_unit *unit;
    uint64_t default_base;
    struct place {
        uint32_t code, named; /* the innermost scope of each kind */
    } at_depth[DEEPEST_ENTRY + 1];
};

static uint32_t add_code_scope(const struct walk *walk, Dwarf_Die *die, uint32_t parent)
{
    struct dwarf_unit *unit = walk->unit;
    uint32_t index = (uint32_t)unit->code.count;
    /* A call may have no instructions of its own and still enclose others. */
    if (!add_ranges(walk->units, die, walk->default_base, &unit->ranges, index) && parent == NO_SCOPE)
        return NO_SCOPE;
    VEC_PUSH(&unit->code, (struct scope){die->addr, parent});
    return index;
}

static bool visit_scope(Dwarf_Die *die, unsigned depth, void *context)
{
    struct walk *walk = context;
    struct place *place = &walk->at_depth[depth];
    *place = walk->at_depth[depth - 1];
    int tag = dwarf_tag(die);
    if (tag == DW_TAG_inlined_subroutine) {
        if (place->code == NO_SCOPE)
            return false;
        place->code = add_code_scope(walk, die, place->code);
        return true;
    }
    if (!tag_is_named_scope(tag))
        return tag_is_block(tag);
    VEC_PUSH(&walk->unit->named, (struct scope){die->addr, place->named});
    place->named = (uint32_t)walk->unit->named.count - 1;
    if (tag != DW_TAG_subprogram)
        return true;
    if (dwarf_hasattr(die, DW_AT_declaration))
        return false;
    place->code = add_code_scope(walk, die, NO_SCOPE);
    return true;
}

void dwarf_unit_read_scopes(struct dwarf_units *units, struct dwarf_unit *unit)
{
    if (unit->has_scopes)
        return;
    unit->has_scopes = true;
    Dwarf_Die *root = dwarf_unit_root(units, unit);
    struct walk walk = {.units = units, .unit = unit, .at_depth = {{NO_SCOPE, NO_SCOPE}}};
    if (unit->split.dwarf)
        dwarf_lowpc(&unit->linked_root, &walk.default_base);
    if (!die_walk(root, visit_scope, &walk))
        note_libdw_error(units);
}

static int compare_entries(const void *a, const void *b)
{
    return COMPARE((uintptr_t)((const struct scope *)a)->entry, (uintptr_t)((const struct scope *)b)->entry);
}

uint32_t dwarf_unit_find_named(struct dwarf_units *units, struct dwarf_unit *unit, const Dwarf_Die *die)
{
    dwarf_unit_read_scopes(units, unit);
    if (!unit->named.count)
        return NO_SCOPE;
    struct scope key = {.entry = die->addr};
    const struct scope *scope = bsearch(&key, unit->named.items, unit->named.count, sizeof key, compare_entries);
    return scope ? (uint32_t)(scope - unit->named.items) : NO_SCOPE;
}

bool dwarf_units_enclosing(struct dwarf_units *units, const Dwarf_Die *die, Dwarf_Die *out)
{
    struct dwarf_unit *unit = dwarf_units_get(units, die->cu);
    uint32_t index = dwarf_unit_find_named(units, unit, die);
    if (index == NO_SCOPE || unit->named.items[index].parent == NO_SCOPE)
        return false;
    *out = dwarf_unit_entry(unit, &unit->named.items[unit->named.items[index].parent]);
    return true;
}

Dwarf_Die dwarf_unit_entry(const struct dwarf_unit *unit, const struct scope *scope)
{
    Dwarf_Die die = {0};
    dwarf_die_addr_die(dwarf_cu_getdwarf(unit->root.cu), scope->entry, &die);
    return die;
}
