#include "record/remote/remote_file.h"

#include <elf.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/hash.h"

enum {
    MAX_CFI_SIZE = 1 << 30,
    MAX_NOTES_SIZE = 4096,
    HEADER_PREFIX_SIZE = 16, /* of .eh_frame_hdr: enough to hold the address of .eh_frame */
};

/* An ELF image, as a file or as loaded into a process. */
struct source {
    int fd;
    uint64_t base; /* of the ELF header in the process; 0 for a file */
    Elf64_Ehdr header;
    VEC(Elf64_Phdr) segments;
    uint64_t low;
};

static bool read_offset(const struct source *source, uint64_t offset, void *out, size_t size)
{
    return pread(source->fd, out, size, (off_t)(source->base + offset)) == (ssize_t)size;
}

static const Elf64_Phdr *segment_holding(const struct source *source, uint64_t address)
{
    VEC_FOREACH (segment, &source->segments)
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment;
    return NULL;
}

static bool read_address(const struct source *source, uint64_t address, void *out, size_t size)
{
    const Elf64_Phdr *segment = segment_holding(source, address);
    if (!segment)
        return false;
    uint64_t offset = source->base ? address - source->low : address - segment->p_vaddr + segment->p_offset;
    return read_offset(source, offset, out, size);
}

static bool read_headers(struct source *source)
{
    Elf64_Ehdr *header = &source->header;
    if (!read_offset(source, 0, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_phentsize != sizeof(Elf64_Phdr))
        return false;
    VEC_RESIZE(&source->segments, header->e_phnum);
    return read_offset(source, header->e_phoff, source->segments.items, header->e_phnum * sizeof(Elf64_Phdr));
}

static void read_layout(struct source *source, struct remote_file *file)
{
    file->entry = source->header.e_entry;
    file->low = UINT64_MAX;
    VEC_FOREACH (segment, &source->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        file->low = MIN(file->low, segment->p_vaddr);
        file->high = MAX(file->high, segment->p_vaddr + segment->p_memsz);
        VEC_PUSH(&file->loaded, (struct remote_segment){segment->p_vaddr, segment->p_offset, segment->p_filesz});
        if (segment->p_flags & PF_X)
            VEC_PUSH(&file->code, VEC_LAST(&file->loaded));
    }
    source->low = file->low;
}

static void read_build_id(const struct source *source, const Elf64_Phdr *segment, struct remote_file *file)
{
    uint8_t notes[MAX_NOTES_SIZE];
    size_t size = MIN(segment->p_filesz, sizeof notes);
    if (!read_address(source, segment->p_vaddr, notes, size))
        return;
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    for (struct cursor cursor = cursor_over(notes, size); cursor.left > 0;) {
        Elf64_Nhdr note;
        cursor_read(&cursor, sizeof note, &note);
        const char *name = cursor_bytes(&cursor, note.n_namesz);
        cursor_bytes(&cursor, -(size - cursor.left) % alignment);
        const uint8_t *value = cursor_bytes(&cursor, note.n_descsz);
        if (!cursor.failed && note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0 && note.n_descsz <= sizeof file->build_id) {
            memcpy(file->build_id, value, note.n_descsz);
            file->build_id_size = note.n_descsz;
            file->build_id_address = segment->p_vaddr + (uint64_t)(value - notes);
        }
        cursor_bytes(&cursor, -(size - cursor.left) % alignment);
    }
}

/* Leaves `spare` bytes of zeros after the copy. */
static bool copy_cfi(const struct source *source, uint64_t low, uint64_t size, size_t spare, struct remote_file *file)
{
    if (size > MAX_CFI_SIZE)
        return false;
    CLEANUP(free) uint8_t *bytes = xcalloc(size + spare + 1, 1);
    if (!read_address(source, low, bytes, size))
        return false;
    file->cfi = (struct unwind_module){.low = low, .high = low + size, .shift = (intptr_t)((uintptr_t)bytes - low)};
    file->cfi_bytes = TAKE(bytes);
    return true;
}

/* Program headers do not tell where .eh_frame ends, so the copy runs to the end of its segment. */
static void read_indexed_cfi(const struct source *source, uint64_t header, struct remote_file *file)
{
    uint8_t prefix[HEADER_PREFIX_SIZE];
    if (!read_address(source, header, prefix, sizeof prefix))
        return;
    uint64_t eh_frame = unwind_find_eh_frame(&(struct unwind_module){.eh_frame_hdr = header,
                                                                     .low = header,
                                                                     .high = header + sizeof prefix,
                                                                     .shift = (intptr_t)((uintptr_t)prefix - header)});
    const Elf64_Phdr *segment = segment_holding(source, header);
    uint64_t low = MIN(header, eh_frame);
    if (segment && segment == segment_holding(source, eh_frame) &&
        copy_cfi(source, low, segment->p_vaddr + segment->p_filesz - low, 0, file))
        file->cfi.eh_frame_hdr = header;
}

static bool read_section_header(const struct source *source, size_t index, Elf64_Shdr *section)
{
    return read_offset(source, source->header.e_shoff + index * sizeof *section, section, sizeof *section);
}

static bool find_eh_frame_section(const struct source *source, Elf64_Shdr *section)
{
    static const char wanted[] = ".eh_frame";
    Elf64_Shdr names;
    if (source->base || !read_section_header(source, source->header.e_shstrndx, &names))
        return false;
    for (size_t i = 1; i < source->header.e_shnum && read_section_header(source, i, section); i++) {
        char name[sizeof wanted];
        if (read_offset(source, names.sh_offset + section->sh_name, name, sizeof name) &&
            memcmp(name, wanted, sizeof name) == 0)
            return true;
    }
    return false;
}

/* gcc links static programs without .eh_frame_hdr, so one is made and placed after the copy. */
static void read_unindexed_cfi(const struct source *source, struct remote_file *file)
{
    Elf64_Shdr section;
    if (!find_eh_frame_section(source, &section) ||
        !copy_cfi(source, section.sh_addr, section.sh_size, section.sh_size + sizeof(uint64_t), file))
        return;
    file->cfi.eh_frame = section.sh_addr;
    size_t place = section.sh_size + -section.sh_size % sizeof(uint64_t);
    size_t size = unwind_write_index(&file->cfi, section.sh_addr + place, file->cfi_bytes + place, section.sh_size);
    if (size > 0) {
        file->cfi.eh_frame_hdr = section.sh_addr + place;
        file->cfi.high = file->cfi.eh_frame_hdr + size;
    }
}

static struct remote_file *parse(struct source *source)
{
    if (!read_headers(source))
        return NULL;
    struct remote_file *file = xcalloc(1, sizeof *file);
    read_layout(source, file);
    VEC_FOREACH (segment, &source->segments) {
        if (segment->p_type == PT_NOTE)
            read_build_id(source, segment, file);
        else if (segment->p_type == PT_GNU_EH_FRAME && !file->cfi_bytes)
            read_indexed_cfi(source, segment->p_vaddr, file);
    }
    if (!file->cfi_bytes)
        read_unindexed_cfi(source, file);
    return file;
}

static const struct remote_file *read_once(struct remote_files *files, struct source source, uint64_t identity)
{
    uint64_t index;
    if (map_get(&files->by_identity, identity, &index))
        return files->all.items[index];
    struct remote_file *file = parse(&source);
    vec_deinit(&source.segments);
    if (file) {
        map_put(&files->by_identity, identity, files->all.count);
        VEC_PUSH(&files->all, file);
    }
    return file;
}

const struct remote_file *remote_file_read(struct remote_files *files, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    const uint64_t identity[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                                 (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    return read_once(files, (struct source){.fd = fd}, hash_bytes(identity, sizeof identity));
}

const struct remote_file *remote_file_read_loaded(struct remote_files *files, int memory, uint64_t base,
                                                  uint64_t identity)
{
    return read_once(files, (struct source){.fd = memory, .base = base}, identity);
}

void remote_files_deinit(struct remote_files *files)
{
    VEC_FOREACH (file, &files->all) {
        vec_deinit(&(*file)->code);
        vec_deinit(&(*file)->loaded);
        free((*file)->cfi_bytes);
        free(*file);
    }
    vec_deinit(&files->all);
    map_deinit(&files->by_identity);
}

bool remote_segment_bias(const struct remote_segment *segment, uint64_t start, uint64_t offset, uint64_t *bias)
{
    uint64_t page_size = (uint64_t)getpagesize();
    if (offset < segment->offset - segment->offset % page_size || offset >= segment->offset + segment->size)
        return false;
    *bias = start - (segment->address - segment->offset + offset);
    return true;
}

bool remote_file_bias(const struct remote_file *file, uint64_t start, uint64_t offset, uint64_t *bias)
{
    VEC_FOREACH (segment, &file->code)
        if (remote_segment_bias(segment, start, offset, bias))
            return true;
    return false;
}

bool remote_file_has_code(const struct remote_file *file, uint64_t start, uint64_t end)
{
    VEC_FOREACH (segment, &file->code)
        if (start < segment->address + segment->size && segment->address < end)
            return true;
    return false;
}

struct unwind_module remote_file_cfi(const struct remote_file *file, uint64_t bias)
{
    const struct unwind_module *cfi = &file->cfi;
    return (struct unwind_module){.eh_frame_hdr = cfi->eh_frame_hdr ? cfi->eh_frame_hdr + bias : 0,
                                  .eh_frame = cfi->eh_frame ? cfi->eh_frame + bias : 0,
                                  .low = cfi->low + bias,
                                  .high = cfi->high + bias,
                                  .shift = (intptr_t)((uintptr_t)cfi->shift - bias)};
}
