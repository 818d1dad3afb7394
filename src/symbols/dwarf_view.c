#include "symbols/dwarf_view.h"

#include "base/alloc.h"

enum {
    NAME_SIZE = 32,
    FIRST_SECTION = 2
}; /* after the null section and the names */

static const char section_names[VIEW_SECTION_COUNT][NAME_SIZE] = {
    [VIEW_INFO] = ".debug_info",         [VIEW_ABBREV] = ".debug_abbrev",           [VIEW_STR] = ".debug_str",
    [VIEW_LINE_STR] = ".debug_line_str", [VIEW_STR_OFFSETS] = ".debug_str_offsets", [VIEW_ADDR] = ".debug_addr",
    [VIEW_RANGES] = ".debug_ranges",     [VIEW_RNGLISTS] = ".debug_rnglists",       [VIEW_ARANGES] = ".debug_aranges",
    [VIEW_TYPES] = ".debug_types",
};

/* An ELF file in which every debug section is present and empty. */
struct empty_file {
    Elf64_Ehdr header;
    Elf64_Shdr sections[FIRST_SECTION + VIEW_SECTION_COUNT];
    char names[1 + VIEW_SECTION_COUNT][NAME_SIZE];
};

static struct empty_file *empty_file_create(void)
{
    struct empty_file *file = xcalloc(1, sizeof *file);
    file->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(struct empty_file, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(file->sections),
        .e_shstrndx = 1,
    };
    file->sections[1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct empty_file, names), .sh_size = sizeof file->names};
    memcpy(&file->names[1], section_names, sizeof section_names);
    for (unsigned i = 0; i < VIEW_SECTION_COUNT; i++)
        file->sections[FIRST_SECTION + i] = (Elf64_Shdr){.sh_name = (1 + i) * NAME_SIZE, .sh_type = SHT_PROGBITS};
    return file;
}

struct view_sections view_sections_of(struct elf_file *file, const char *suffix)
{
    struct view_sections sections;
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        CLEANUP(free) char *name = xformat("%s%s", section_names[i], suffix);
        sections.of[i] = elf_file_section(file, name);
    }
    return sections;
}

/* libdw takes a string's end for granted. */
static struct bytes whole_strings(struct bytes table)
{
    while (table.size && table.data[table.size - 1])
        table.size--;
    return table;
}

void dwarf_view_init(struct dwarf_view *view, const struct view_sections *sections)
{
    *view = (struct dwarf_view){.headers = empty_file_create(), .sections = *sections};
    view->sections.of[VIEW_STR] = whole_strings(sections->of[VIEW_STR]);
    view->sections.of[VIEW_LINE_STR] = whole_strings(sections->of[VIEW_LINE_STR]);
    elf_version(EV_CURRENT);
    view->elf = elf_memory(view->headers, sizeof(struct empty_file));
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        Elf_Data *data = elf_getdata(elf_getscn(view->elf, FIRST_SECTION + i), NULL);
        if (!data)
            return;
        data->d_buf = (void *)view->sections.of[i].data;
        data->d_size = view->sections.of[i].size;
    }
    view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
}

void dwarf_view_deinit(struct dwarf_view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    free(view->headers);
    *view = (struct dwarf_view){0};
}
