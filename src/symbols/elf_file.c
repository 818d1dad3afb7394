#include "symbols/elf_file.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/text.h"
#include "symbols/inflate.h"

void build_id_init(struct build_id *id, struct bytes bytes)
{
    static const char digits[] = "0123456789abcdef";
    *id = (struct build_id){.size = bytes.size < BUILD_ID_MAX ? bytes.size : BUILD_ID_MAX};
    for (size_t i = 0; i < id->size; i++) {
        id->bytes[i] = bytes.data[i];
        id->hex[2 * i] = digits[id->bytes[i] >> 4];
        id->hex[2 * i + 1] = digits[id->bytes[i] & 15];
    }
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
    return strcmp(a->hex, b->hex) == 0;
}

static struct bytes stored_bytes(const struct elf_file *file, const Elf64_Shdr *header)
{
    if (header->sh_type == SHT_NOBITS)
        return (struct bytes){0};
    return bytes_slice(file->bytes, header->sh_offset, header->sh_size);
}

static void read_section_names(struct elf_file *file, size_t table)
{
    struct bytes names = {0};
    if (table < file->section_count)
        names = stored_bytes(file, &file->sections[table].header);
    file->section_names = xcalloc(names.size + 1, 1);
    bytes_copy(names, 0, file->section_names, names.size);
    for (size_t i = 0; i < file->section_count; i++) {
        size_t offset = file->sections[i].header.sh_name;
        file->sections[i].name = file->section_names + (offset < names.size ? offset : names.size);
        file->sections[i].is_zdebug = text_starts_with(file->sections[i].name, ".zdebug_");
    }
}

static void read_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
    Elf64_Shdr first; /* holds the counts that overflow the file's header */
    if (!header->e_shoff || !bytes_copy(file->bytes, header->e_shoff, &first, sizeof first))
        return;
    size_t count = header->e_shnum ? header->e_shnum : first.sh_size;
    if (count > (file->bytes.size - header->e_shoff) / sizeof first)
        return;
    file->sections = xcalloc(count, sizeof *file->sections);
    file->section_count = count;
    for (size_t i = 0; i < count; i++)
        bytes_copy(file->bytes, header->e_shoff + i * sizeof first, &file->sections[i].header, sizeof first);
    read_section_names(file, header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx);
}

static struct bytes find_build_id_note(struct bytes notes, uint64_t alignment)
{
    uint64_t mask = alignment == 8 ? 7 : 3;
    struct cursor cursor = cursor_of(notes);
    while (cursor.left >= sizeof(Elf64_Nhdr)) {
        uint64_t name_size = cursor_u32(&cursor);
        uint64_t value_size = cursor_u32(&cursor);
        uint64_t type = cursor_u32(&cursor);
        struct bytes name = cursor_take(&cursor, name_size);
        cursor_take(&cursor, -(sizeof(Elf64_Nhdr) + name_size) & mask);
        struct bytes value = cursor_take(&cursor, value_size);
        if (type == NT_GNU_BUILD_ID && name.size == sizeof "GNU" && memcmp(name.data, "GNU", name.size) == 0)
            return value;
        cursor_take(&cursor, -value_size & mask);
    }
    return (struct bytes){0};
}

/* The sections are searched before the segments, because the segments of a separate debug file describe the original
 * file. */
static struct bytes find_build_id(const struct elf_file *file, const Elf64_Ehdr *header)
{
    struct bytes id = {0};
    for (size_t i = 0; i < file->section_count && !id.size; i++) {
        const Elf64_Shdr *section = &file->sections[i].header;
        if (section->sh_type == SHT_NOTE)
            id = find_build_id_note(stored_bytes(file, section), section->sh_addralign);
    }
    for (size_t i = 0; i < header->e_phnum && !id.size; i++) {
        Elf64_Phdr segment;
        if (bytes_copy(file->bytes, header->e_phoff + i * sizeof segment, &segment, sizeof segment) &&
            segment.p_type == PT_NOTE)
            id = find_build_id_note(bytes_slice(file->bytes, segment.p_offset, segment.p_filesz), segment.p_align);
    }
    return id;
}

static struct elf_file *parse_or_close(struct elf_file *file)
{
    Elf64_Ehdr header;
    if (!bytes_copy(file->bytes, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
        elf_file_close(file);
        return NULL;
    }
    file->machine = header.e_machine;
    read_sections(file, &header);
    file->build_id_note = find_build_id(file, &header);
    build_id_init(&file->build_id, file->build_id_note);
    return file;
}

struct elf_file *elf_file_open(const char *path)
{
    struct stat status;
    struct mapping *mapping = mapping_open(path, &status);
    if (!mapping)
        return NULL;
    struct elf_file *file = xmalloc(sizeof *file);
    *file = (struct elf_file){.status = status, .mapping = mapping, .bytes = mapping_bytes(mapping)};
    file->path = xstrdup(path);
    return parse_or_close(file);
}

struct elf_file *elf_file_adopt(uint8_t *image, size_t size)
{
    struct elf_file *file = xcalloc(1, sizeof *file);
    file->image = image;
    file->bytes = (struct bytes){image, size};
    return parse_or_close(file);
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->section_count; i++)
        free((void *)file->sections[i].inflated.data);
    mapping_close(file->mapping);
    free(file->sections);
    free(file->section_names);
    free(file->image);
    free(file->path);
    free(file);
}

/* A mapped file keeps its contents when it is deleted or replaced by a rename. If it has a build id to compare, a newer
 * modification time alone does not count as a change. */
static bool was_rewritten(const struct elf_file *file)
{
    const struct stat *then = &file->status;
    struct stat now;
    if (stat(file->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return false;
    bool same_time = now.st_mtim.tv_sec == then->st_mtim.tv_sec && now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
    return now.st_size != then->st_size || (!file->build_id.size && !same_time);
}

bool elf_file_is_intact(const struct elf_file *file)
{
    if (!file || !file->mapping)
        return true;
    if (file->build_id.size && memcmp(file->build_id_note.data, file->build_id.bytes, file->build_id.size) != 0)
        return false;
    return !mapping_is_lost(file->mapping) && !was_rewritten(file);
}

uint64_t elf_file_fingerprint(const struct elf_file *file)
{
    if (!file)
        return 0;
    uint64_t parts[] = {file->bytes.size, (uint64_t)file->status.st_mtim.tv_sec, (uint64_t)file->status.st_mtim.tv_nsec,
                        hash_bytes(file->build_id.bytes, file->build_id.size)};
    return hash_bytes(parts, sizeof parts);
}

struct elf_section *elf_file_find(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; file && i < file->section_count; i++) {
        struct elf_section *section = &file->sections[i];
        /* This runs several times for each new address, and most names differ within their first letters. */
        bool matches = section->is_zdebug
                           ? !strcmp(section->name + 2, name + 1)
                           : section->name[0] && section->name[1] == name[1] && !strcmp(section->name, name);
        if (matches && stored_bytes(file, &section->header).size)
            return section;
    }
    return NULL;
}

bool elf_section_is_compressed(const struct elf_section *section)
{
    return (section->header.sh_flags & SHF_COMPRESSED) || section->is_zdebug;
}

/* What the header of a compressed section says, and the data after it. */
struct compressed {
    uint64_t format, size;
    struct bytes data;
};

static struct compressed parse_compressed(const struct elf_file *file, const struct elf_section *section)
{
    struct cursor cursor = cursor_of(stored_bytes(file, &section->header));
    struct compressed found = {.format = INFLATE_ZLIB};
    if (section->is_zdebug) {
        cursor_take(&cursor, strlen("ZLIB"));
        found.size = __builtin_bswap64(cursor_u64(&cursor));
    } else {
        found.format = (uint32_t)cursor_uint(&cursor, offsetof(Elf64_Chdr, ch_size));
        found.size = cursor_u64(&cursor);
        cursor_take(&cursor, sizeof(Elf64_Chdr) - offsetof(Elf64_Chdr, ch_addralign));
    }
    found.data = cursor_take(&cursor, cursor.left);
    return found;
}

size_t elf_file_inflated_size(const struct elf_file *file, const struct elf_section *section)
{
    if (!elf_section_is_compressed(section))
        return stored_bytes(file, &section->header).size;
    uint64_t size = parse_compressed(file, section).size;
    return size <= INFLATE_LARGEST_OUTPUT ? size : 0;
}

bool elf_file_read_into(const struct elf_file *file, const struct elf_section *section, uint8_t *output, size_t size)
{
    if (!elf_section_is_compressed(section))
        return bytes_copy(stored_bytes(file, &section->header), 0, output, size);
    struct compressed compressed = parse_compressed(file, section);
    return inflate_into(compressed.format, compressed.data, output, size);
}

struct bytes elf_file_read(struct elf_file *file, struct elf_section *section)
{
    if (!section)
        return (struct bytes){0};
    if (!elf_section_is_compressed(section))
        return stored_bytes(file, &section->header);
    if (section->inflated.data)
        return section->inflated;
    size_t size = elf_file_inflated_size(file, section);
    uint8_t *output = size ? malloc(size) : NULL;
    if (output && elf_file_read_into(file, section, output, size))
        section->inflated = (struct bytes){output, size};
    else
        free(output);
    return section->inflated;
}

struct bytes elf_file_section(struct elf_file *file, const char *name)
{
    return elf_file_read(file, elf_file_find(file, name));
}

const char *elf_file_soname(struct elf_file *file)
{
    struct bytes entries = elf_file_section(file, ".dynamic");
    Elf64_Dyn entry;
    for (size_t at = 0; bytes_copy(entries, at, &entry, sizeof entry) && entry.d_tag != DT_NULL; at += sizeof entry)
        if (entry.d_tag == DT_SONAME)
            return bytes_string(elf_file_section(file, ".dynstr"), entry.d_un.d_val);
    return NULL;
}

bool elf_file_is_code(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *header = &file->sections[i].header;
        if ((header->sh_flags & SHF_EXECINSTR) && address - header->sh_addr < header->sh_size)
            return true;
    }
    return false;
}

bool elf_file_read_symbols(struct elf_file *file, struct bytes *entries, struct bytes *names)
{
    struct elf_section *section = elf_file_find(file, ".symtab") ?: elf_file_find(file, ".dynsym");
    if (!section || section->header.sh_link >= file->section_count)
        return false;
    *entries = elf_file_read(file, section);
    *names = elf_file_read(file, &file->sections[section->header.sh_link]);
    return true;
}
