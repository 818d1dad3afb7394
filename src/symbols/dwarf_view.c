#include "symbols/dwarf_view.h"

#include <inttypes.h>

#include "base/alloc.h"

enum {
    NAME_SIZE = 32,
    FIRST_SECTION = 2, /* after the null section and the table of names */
    SMALLEST_CACHED_IMAGE = 128 << 10,
};

static const char section_names[VIEW_SECTION_COUNT][NAME_SIZE] = {
    [VIEW_INFO] = ".debug_info",       [VIEW_ABBREV] = ".debug_abbrev",     [VIEW_STR] = ".debug_str",
    [VIEW_LINE] = ".debug_line",       [VIEW_LINE_STR] = ".debug_line_str", [VIEW_STR_OFFSETS] = ".debug_str_offsets",
    [VIEW_ADDR] = ".debug_addr",       [VIEW_RANGES] = ".debug_ranges",     [VIEW_RNGLISTS] = ".debug_rnglists",
    [VIEW_ARANGES] = ".debug_aranges", [VIEW_TYPES] = ".debug_types",
};

/* The start of an image. The contents of the sections follow it. */
struct image_header {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_SECTION + VIEW_SECTION_COUNT];
    char names[1 + VIEW_SECTION_COUNT][NAME_SIZE];
};
_Static_assert(sizeof(struct image_header) <= MAPPING_PREFACE_SIZE, "the header must fit in front of a mapped file");

/* Old versions of libdw assume that the last string of a table has its NUL. */
static struct bytes whole_strings(struct bytes table)
{
    while (table.size && table.data[table.size - 1])
        table.size--;
    return table;
}

/* Describes `sections`, which lie after the header in the same image. */
static void write_header(struct image_header *header, struct view_sections sections)
{
    memset(header, 0, sizeof *header);
    header->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(struct image_header, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(header->sections),
        .e_shstrndx = 1,
    };
    header->sections[1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB, .sh_offset = offsetof(struct image_header, names), .sh_size = sizeof header->names};
    memcpy(&header->names[1], section_names, sizeof section_names);

    sections.of[VIEW_STR] = whole_strings(sections.of[VIEW_STR]);
    sections.of[VIEW_LINE_STR] = whole_strings(sections.of[VIEW_LINE_STR]);
    /* dwz moves what several debug files have in common into a shared file. That file may hold only strings, which
     * libdw does not accept as DWARF, so it is given one zero byte of entries. */
    if (!sections.of[VIEW_INFO].size)
        sections.of[VIEW_INFO] = (struct bytes){(const uint8_t *)header->names[0], 1};
    for (unsigned i = 0; i < VIEW_SECTION_COUNT; i++) {
        struct bytes section = sections.of[i];
        header->sections[FIRST_SECTION + i] = (Elf64_Shdr){
            .sh_name = (1 + i) * NAME_SIZE,
            .sh_type = SHT_PROGBITS,
            .sh_offset = section.size ? (uintptr_t)section.data - (uintptr_t)header : 0,
            .sh_size = section.size,
        };
    }
}

static void open_image(struct dwarf_view *view, const void *image, size_t size)
{
    elf_version(EV_CURRENT);
    view->elf = elf_memory((char *)image, size);
    view->dwarf = view->elf ? dwarf_begin_elf(view->elf, DWARF_C_READ, NULL) : NULL;
}

/* The size of an image that holds these sections one after another. Only their sizes are read. */
static size_t packed_size(const struct view_sections *sections)
{
    size_t size = sizeof(struct image_header);
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++)
        size += sections->of[i].size;
    return size;
}

/* Points each section, whose size is set, to its place in such an image. */
static void place_sections(struct view_sections *sections, const uint8_t *image)
{
    const uint8_t *place = image + sizeof(struct image_header);
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        sections->of[i].data = place;
        place += sections->of[i].size;
    }
}

void dwarf_view_init_copy(struct dwarf_view *view, const struct view_sections *sections)
{
    size_t size = packed_size(sections);
    *view = (struct dwarf_view){.sections = *sections, .buffer = xmalloc(size)};
    place_sections(&view->sections, view->buffer);
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++)
        bytes_copy(sections->of[i], 0, (void *)view->sections.of[i].data, sections->of[i].size);
    write_header((struct image_header *)view->buffer, view->sections);
    open_image(view, view->buffer, size);
}

/* libdw is given an ELF image that consists of the mapped file and the room in front of it. */
static void open_in_place(struct dwarf_view *view, struct elf_file *file, struct elf_section *const *found)
{
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++)
        view->sections.of[i] = elf_file_read(file, found[i]);
    struct image_header *header = mapping_preface(file->mapping);
    write_header(header, view->sections);
    open_image(view, header, MAPPING_PREFACE_SIZE + file->bytes.size);
}

/* The sizes come from the file, so a failure to allocate is taken for damage. */
static void inflate_image(struct dwarf_view *view, const struct elf_file *file, struct elf_section *const *found,
                          size_t size)
{
    view->buffer = malloc(size);
    if (!view->buffer) {
        view->sections = (struct view_sections){0};
        view->damaged_section = section_names[VIEW_INFO];
        return;
    }
    place_sections(&view->sections, view->buffer);
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        if (found[i] &&
            !elf_file_read_into(file, found[i], (uint8_t *)view->sections.of[i].data, view->sections.of[i].size)) {
            view->sections.of[i].size = 0;
            view->damaged_section = section_names[i];
        }
    }
    write_header((struct image_header *)view->buffer, view->sections);
    open_image(view, view->buffer, size);
}

/* CPU samples bring new addresses in every run, so the inflated DWARF is worth keeping between runs. */
static void open_inflated(struct dwarf_view *view, const struct elf_file *file, struct elf_section *const *found,
                          struct cache *cache)
{
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++)
        view->sections.of[i].size = found[i] ? elf_file_inflated_size(file, found[i]) : 0;
    size_t size = packed_size(&view->sections);
    if (!file->build_id.size || size < SMALLEST_CACHED_IMAGE)
        cache = NULL;
    char name[CACHE_NAME_SIZE];
    snprintf(name, sizeof name, "%s-%016" PRIx64 ".dwarf", file->build_id.hex, elf_file_fingerprint(file));

    struct bytes image;
    view->cached = cache_read(cache, name, &image);
    if (view->cached && image.size == size) {
        place_sections(&view->sections, image.data);
        open_image(view, image.data, size);
        return;
    }
    inflate_image(view, file, found, size);
    if (!view->damaged_section && elf_file_is_intact(file))
        cache_write(cache, name, (struct bytes){view->buffer, size});
}

void dwarf_view_init(struct dwarf_view *view, struct elf_file *file, struct cache *cache)
{
    *view = (struct dwarf_view){0};
    struct elf_section *found[VIEW_SECTION_COUNT];
    bool is_compressed = false;
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        found[i] = elf_file_find(file, section_names[i]);
        is_compressed |= found[i] && elf_section_is_compressed(found[i]);
    }
    if (file->mapping && !is_compressed)
        open_in_place(view, file, found);
    else
        open_inflated(view, file, found, cache);
}

void dwarf_view_deinit(struct dwarf_view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
    free(view->buffer);
    mapping_close(view->cached);
    *view = (struct dwarf_view){0};
}

bool dwarf_view_is_intact(const struct dwarf_view *view)
{
    return !view->cached || !mapping_is_lost(view->cached);
}

struct view_sections view_sections_of_split(struct elf_file *file)
{
    struct view_sections sections = {0};
    for (size_t i = 0; i < VIEW_SECTION_COUNT; i++) {
        CLEANUP(free) char *name = xformat("%s.dwo", section_names[i]);
        if (i != VIEW_LINE)
            sections.of[i] = elf_file_section(file, name);
    }
    return sections;
}
