/* Makes the table that a linker would have put in .eh_frame_hdr. */
#include "unwind/fde.h"

struct index_header {
    uint8_t version, section_encoding, count_encoding, table_encoding;
    int32_t section;
    uint32_t count;
};

/* This is a heapsort, because the runtime cannot import qsort, which allocates. */
static void sift_down(struct table_row *rows, size_t parent, size_t count)
{
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && rows[child + 1].code > rows[child].code;
        if (rows[parent].code >= rows[child].code)
            return;
        struct table_row moved = rows[parent];
        rows[parent] = rows[child];
        rows[child] = moved;
    }
}

static void sort_rows(struct table_row *rows, size_t count)
{
    for (size_t parent = count / 2; parent-- > 0;)
        sift_down(rows, parent, count);
    while (count-- > 1) {
        struct table_row highest = rows[0];
        rows[0] = rows[count];
        rows[count] = highest;
        sift_down(rows, 0, count);
    }
}

size_t unwind_write_index(const struct unwind_module *module, uintptr_t address, void *index, size_t room)
{
    if (room < sizeof(struct index_header))
        return 0;
    struct index_header *header = index;
    struct table_row *rows = (struct table_row *)(header + 1);
    size_t count = 0;

    struct cursor section = cursor_at(module, module->eh_frame);
    struct fde fde;
    for (uintptr_t entry; (entry = fde_next(module, &section, &fde)) != 0;) {
        if (count == (room - sizeof *header) / sizeof *rows)
            return 0;
        if (fde.size > 0)
            rows[count++] = (struct table_row){(int32_t)(fde.start - address), (int32_t)(entry - address)};
    }
    sort_rows(rows, count);
    *header = (struct index_header){.version = 1,
                                    .section_encoding = TABLE_ENCODING,
                                    .count_encoding = ENCODING_U32,
                                    .table_encoding = TABLE_ENCODING,
                                    .section = (int32_t)(module->eh_frame - address),
                                    .count = (uint32_t)count};
    return sizeof *header + count * sizeof *rows;
}
