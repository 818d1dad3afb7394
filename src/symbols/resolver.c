#include "symbols/resolver.h"

#include "symbols/dwarf_die.h"
#include "symbols/dwarf_function.h"
#include "symbols/names.h"
#include "symbols/plt.h"

struct elf_file *module_files_dwarf(const struct module_files *files)
{
    if (elf_file_find(files->loaded, ".debug_info"))
        return files->loaded;
    return elf_file_find(files->debug, ".debug_info") ? files->debug : NULL;
}

struct resolver *resolver_create(const struct module_files *files, const struct debug_search *search,
                                 struct cache *cache, const char *module_path, struct interner *strings)
{
    struct resolver *resolver = xmalloc(sizeof *resolver);
    *resolver = (struct resolver){
        .files = files, .strings = strings, .search = search, .cache = cache, .module_path = module_path};
    const struct elf_file *file = files->loaded ? files->loaded : files->debug;
    resolver->has_go = elf_file_find(file, ".note.go.buildid") || elf_file_find(file, ".go.buildinfo") ||
                       elf_file_find(file, ".gopclntab");
    symtab_add(&resolver->symtab, elf_file_find(files->debug, ".symtab") ? files->debug : files->loaded);
    symtab_add(&resolver->symtab, files->mini);
    symtab_index(&resolver->symtab);
    return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    if (resolver->units)
        dwarf_units_deinit(resolver->units);
    free(resolver->units);
    symtab_deinit(&resolver->symtab);
    map_deinit(&resolver->bare_names);
    map_deinit(&resolver->function_index);
    vec_deinit(&resolver->functions);
    free(resolver);
}

struct dwarf_units *resolver_units(struct resolver *resolver)
{
    struct elf_file *file = resolver->units ? NULL : module_files_dwarf(resolver->files);
    if (file) {
        resolver->units = xmalloc(sizeof *resolver->units);
        dwarf_units_init(resolver->units, file, resolver->files->shared, resolver->search, resolver->cache,
                         resolver->module_path);
    }
    return resolver->units;
}

/* For code that was not inlined, the symbol is the surer name wherever the DWARF has no linkage name: it is mangled
 * for a static C++ function, plain for an extern "C" one in a namespace, and the public one of an assembler's aliases.
 * A C function keeps its own name, as the linker may have folded it with another. So does a lambda, since the
 * number in its symbol may differ from the one that its inlined copies get. */
static void prefer_symbol(struct resolver *resolver, const struct symbol *symbol, struct dwarf_unit *unit,
                          struct symbols_function *function)
{
    if (!symbol || name_is_mangled(function->linkage))
        return;
    if (function->name && !name_is_mangled(symbol->name) && !strchr(function->name, ':') &&
        die_number(&unit->root, DW_AT_language, 0) != DW_LANG_Mips_Assembler)
        return;
    struct symbols_function named = function_from_symbol(resolver, symbol->name);
    bool is_lambda = function->name && strstr(function->name, "{lambda(") && !strchr(function->name, '<');
    if (!function->name || (!name_is_mangled(named.name) && !is_lambda))
        function->name = named.name;
    function->linkage = named.linkage;
}

/* `frame` comes with the source position of the address. Returns false, with `frame` still to be named and added, if
 * the DWARF knows no function there. */
static bool add_dwarf_frames(struct resolver *resolver, struct dwarf_unit *unit, uint64_t address,
                             const struct symbol *symbol, struct symbols_frame *frame, frame_vec *frames)
{
    dwarf_unit_read_scopes(resolver->units, unit);
    const struct range *range = range_map_find(&unit->ranges, address);
    for (uint32_t index = range ? range->value : NO_SCOPE; index != NO_SCOPE;) {
        Dwarf_Die die = dwarf_unit_entry(unit, &unit->code.items[index]);
        index = unit->code.items[index].parent;
        frame->function = function_from_entry(resolver, &die);
        if (index == NO_SCOPE)
            prefer_symbol(resolver, symbol, unit, &frame->function);
        if (frame->function.name)
            VEC_PUSH(frames, *frame);
        if (index == NO_SCOPE)
            return frame->function.name != NULL;
        frame->file = line_table_path(&unit->lines, die_number(&die, DW_AT_call_file, UINT64_MAX), resolver->strings);
        frame->line = (uint32_t)die_number(&die, DW_AT_call_line, 0);
    }
    return false;
}

static bool add_plt_frame(struct resolver *resolver, uint64_t address, frame_vec *frames)
{
    const char *target = plt_target(resolver->files->loaded, &resolver->symtab, address);
    if (!target)
        return false;
    CLEANUP(free) char *name = xformat("%s@plt", function_from_symbol(resolver, target).name);
    VEC_PUSH(frames, (struct symbols_frame){.function.name = intern_text(resolver->strings, name)});
    return true;
}

void resolver_resolve(struct resolver *resolver, uint64_t address, frame_vec *frames)
{
    if (add_plt_frame(resolver, address, frames))
        return;
    const struct symbol *symbol = symtab_find(&resolver->symtab, address);
    struct dwarf_unit *unit = resolver_units(resolver) ? dwarf_units_find(resolver->units, address) : NULL;
    struct symbols_frame frame = {0};
    size_t first = frames->count;
    if (unit) {
        const struct line_row *row = line_table_find(dwarf_unit_lines(resolver->units, unit), address);
        frame.file = row ? line_table_path(&unit->lines, row->file, resolver->strings) : NULL;
        frame.line = row ? row->line : 0;
        if (add_dwarf_frames(resolver, unit, address, symbol, &frame, frames))
            return;
    }
    frames->count = first; /* inlined frames mean nothing without the function around them */
    if (symbol) {
        frame.function = function_from_symbol(resolver, symbol->name);
        VEC_PUSH(frames, frame);
    }
}
