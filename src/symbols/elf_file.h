/* A 64-bit little-endian ELF file, pinned in memory: its sections, its build id, and whether it has changed since. */
#pragma once

#include <elf.h>

#include "symbols/cache.h"
#include "symbols/mapping.h"

enum {
    BUILD_ID_MAX = 32
}; /* longer ones are cut */

struct build_id {
    size_t size; /* 0 for none */
    uint8_t bytes[BUILD_ID_MAX];
    char hex[2 * BUILD_ID_MAX + 1];
};

void build_id_init(struct build_id *id, struct bytes bytes);
bool build_id_equal(const struct build_id *a, const struct build_id *b);

struct elf_section {
    Elf64_Shdr header; /* a copy, as is the name: the file may change under us */
    const char *name;
    bool is_zdebug;        /* compressed in GNU's older way */
    struct bytes inflated; /* from malloc, once elf_file_read() has decompressed it */
};

struct elf_file {
    char *path; /* NULL for an image in memory */
    struct stat status;
    struct bytes bytes;
    struct mapping *mapping;
    uint8_t *image;
    uint16_t machine;
    struct elf_section *sections;
    size_t section_count;
    char *section_names;
    struct build_id build_id;
    struct bytes build_id_note; /* where the id was read */
};

/* Both give NULL for what is not such a file. The second takes over `image`, which is from malloc. */
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_adopt(uint8_t *image, size_t size);
void elf_file_close(struct elf_file *file); /* accepts NULL */

/* False once the file has been truncated or overwritten in place. True for NULL. */
bool elf_file_is_intact(const struct elf_file *file);

/* Differs between any two files, and between two states of one. 0 for NULL. */
uint64_t elf_file_fingerprint(const struct elf_file *file);

/* NULL if the section is absent or has no contents. ".debug_x" also finds ".zdebug_x". */
struct elf_section *elf_file_find(const struct elf_file *file, const char *name);

/* A section's contents, decompressed; empty for NULL and for a damaged one. */
struct bytes elf_file_read(struct elf_file *file, struct elf_section *section);
struct bytes elf_file_section(struct elf_file *file, const char *name);

bool elf_section_is_compressed(const struct elf_section *section);

/* For a caller with a buffer of its own. The size is 0 if the section claims one that is out of bounds. Reading fails
 * if the section is damaged, is compressed in an unknown way, or has another size. */
size_t elf_file_inflated_size(const struct elf_file *file, const struct elf_section *section);
bool elf_file_read_into(const struct elf_file *file, const struct elf_section *section, uint8_t *output, size_t size);

/* The DT_SONAME of a library, or NULL. */
const char *elf_file_soname(struct elf_file *file);

/* Whether a function can begin here. Linkers leave debug entries of discarded code at addresses such as 0, 1 and -1. */
bool elf_file_is_code(const struct elf_file *file, uint64_t address);

/* Reads the file's .symtab or, failing that, its .dynsym, together with the names that the entries refer to. Returns
 * false if there is no such table. Accepts NULL. */
bool elf_file_read_symbols(struct elf_file *file, struct bytes *entries, struct bytes *names);
