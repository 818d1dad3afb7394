/* The symbolizer's own parsers. The input is read as a DWARF line table and list of ranges, as a cache entry and as
 * an ELF file. */
#include "symbols/line_table.h"
#include "symbols/memo.h"
#include "symbols/plt.h"
#include "symbols/unit_ranges.h"

static void read_dwarf(struct bytes input, struct interner *strings)
{
    struct elf_section code = {.header = {.sh_flags = SHF_EXECINSTR, .sh_size = UINT64_MAX}};
    struct elf_file file = {.sections = &code, .section_count = 1};
    struct line_table table;
    line_table_init(&table, &(struct line_sections){input, input, input}, 0, "/src", &file);
    for (uint64_t address = 1; address; address <<= 1) {
        const struct line_row *row = line_table_find(&table, address);
        line_table_path(&table, row ? row->file : address, strings);
    }
    line_table_deinit(&table);
    struct range_map ranges = {0};
    unit_ranges_read(input, &file, &ranges);
    range_map_find(&ranges, 1);
    range_map_deinit(&ranges);
}

static void read_elf_file(struct bytes input)
{
    struct elf_file *file = elf_file_adopt(memcpy(xmalloc(input.size), input.data, input.size), input.size);
    struct symtab symtab = {0};
    symtab_add(&symtab, file);
    symtab_index(&symtab);
    for (uint64_t address = 1; address; address <<= 1) {
        symtab_find(&symtab, address);
        plt_target(file, &symtab, address);
    }
    symtab_deinit(&symtab);
    elf_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {data, size};
    CLEANUP(interner_deinit) struct interner strings = {0};
    read_dwarf(input, &strings);
    read_elf_file(input);
    struct memo memo = {0};
    memo_decode(&memo, input, &strings);
    memo_deinit(&memo);
    return 0;
}
