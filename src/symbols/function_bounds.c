/* Only the encodings that linkers use for ordinary programs are read: 32-bit offsets throughout. */
#include "symbols/function_bounds.h"

#include <dwarf.h>
#include <stddef.h>

struct search_header {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};

/* Both are offsets from the start of .eh_frame_hdr. */
struct search_entry {
    int32_t start, description;
};

/* The first fields of an FDE, the record in .eh_frame that describes one function. `start` is an offset from that
 * field's own address. */
struct description {
    uint32_t length, common;
    int32_t start;
    uint32_t size;
};

/* Finds the last entry of the table that starts at or below `offset`. */
static bool find_entry(struct bytes index, int64_t offset, struct search_entry *out)
{
    struct search_header header;
    if (!bytes_copy(index, 0, &header, sizeof header) || header.version != 1 ||
        header.frames_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) || header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    size_t low = 0, high = header.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct search_entry entry;
        if (!bytes_copy(index, sizeof header + middle * sizeof entry, &entry, sizeof entry))
            return false;
        if (entry.start > offset) {
            high = middle;
        } else {
            *out = entry;
            low = middle + 1;
        }
    }
    return low > 0;
}

bool function_bounds(struct elf_file *file, uint64_t address, uint64_t *start_out, uint64_t *size_out)
{
    struct elf_section *index = elf_file_find(file, ".eh_frame_hdr"), *frames = elf_file_find(file, ".eh_frame");
    struct search_entry entry = {0};
    if (!index || !frames ||
        !find_entry(elf_file_read(file, index), (int64_t)(address - index->header.sh_addr), &entry))
        return false;
    uint64_t start = index->header.sh_addr + (uint64_t)entry.start;
    uint64_t at = index->header.sh_addr + (uint64_t)entry.description;
    struct description found;
    if (!bytes_copy(elf_file_read(file, frames), at - frames->header.sh_addr, &found, sizeof found))
        return false;
    /* If the FDE gives the same start as the table's entry, then it has the encoding that this code assumes. */
    bool agrees = at + offsetof(struct description, start) + (uint64_t)found.start == start;
    if (!agrees || address - start >= found.size)
        return false;
    *start_out = start;
    *size_out = found.size;
    return true;
}

uint64_t function_start(struct elf_file *file, uint64_t address)
{
    uint64_t start, size;
    return function_bounds(file, address, &start, &size) ? start : address;
}
