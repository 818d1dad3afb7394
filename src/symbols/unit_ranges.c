#include "symbols/unit_ranges.h"

static void read_list(struct cursor list, const struct elf_file *file, struct range_map *out)
{
    uint16_t version = cursor_u16(&list);
    uint32_t unit_offset = cursor_u32(&list);
    uint8_t address_size = cursor_u8(&list), segment_size = cursor_u8(&list);
    if (version != 2 || address_size != sizeof(uint64_t) || segment_size)
        return;
    cursor_u32(&list); /* padding */
    while (list.left) {
        uint64_t start = cursor_u64(&list), size = cursor_u64(&list);
        if (size && elf_file_is_code(file, start))
            range_map_add(out, start, start + size, unit_offset);
    }
}

void unit_ranges_read(struct bytes section, const struct elf_file *file, struct range_map *out)
{
    for (struct cursor lists = cursor_of(section); lists.left;) {
        uint32_t size = cursor_u32(&lists);
        const void *list = cursor_bytes(&lists, size);
        if (list)
            read_list(cursor_over(list, size), file, out);
    }
}
