#include "unwind/fde.h"

#define LONG_ENTRY_MARK UINT32_MAX

/* Splits off the next CIE or FDE, without its length. */
static struct cursor take_entry(struct cursor *section)
{
    uint64_t size = cursor_unsigned(section, 4);
    if (size == LONG_ENTRY_MARK)
        size = cursor_unsigned(section, 8);
    return cursor_take(section, size);
}

/* Each letter after the leading "z" names one item of `data`. */
static bool parse_augmentation(const uint8_t *letters, struct cursor data, struct cie *cie)
{
    for (; *letters; letters++) {
        switch (*letters) {
        case 'R':
            cie->pointer_encoding = cursor_u8(&data);
            break;
        case 'S':
            cie->signal_frame = true;
            break;
        case 'P': /* personality routine */
            cursor_number(&data, cursor_u8(&data));
            break;
        case 'L': /* encoding of the exception table's address */
            cursor_u8(&data);
            break;
        case 'B': /* return addresses are signed with the second key */
        case 'G': /* the stack is tagged */
            break;
        default:
            return false;
        }
    }
    return !data.failed;
}

static bool parse_cie(const struct unwind_module *module, uintptr_t address, struct cie *cie)
{
    struct cursor section = cursor_at(module, address);
    struct cursor entry = take_entry(&section);
    uint64_t id = cursor_unsigned(&entry, 4);
    uint8_t version = cursor_u8(&entry);
    if (id != 0 || (version != 1 && version != 3))
        return false;

    const uint8_t *letters = entry.at;
    while (cursor_u8(&entry) != 0)
        continue;
    cie->code_alignment = cursor_uleb(&entry);
    cie->data_alignment = cursor_sleb(&entry);
    uint64_t return_column = version == 1 ? cursor_u8(&entry) : cursor_uleb(&entry);
    if (entry.failed || return_column >= UNWIND_REGISTER_COUNT)
        return false;

    cie->return_column = (uint8_t)return_column;
    cie->pointer_encoding = ENCODING_WORD;
    cie->signal_frame = false;
    cie->has_augmentation_data = letters[0] == 'z';
    if (cie->has_augmentation_data ? !parse_augmentation(letters + 1, cursor_block(&entry), cie) : letters[0] != 0)
        return false;
    cie->instructions = entry;
    return true;
}

/* Returns false for a CIE, and for an FDE that is not sound. */
static bool parse_fde(const struct unwind_module *module, struct cursor entry, struct fde *fde)
{
    uintptr_t here = cursor_address(&entry, module);
    uint64_t back_to_cie = cursor_unsigned(&entry, 4);
    if (back_to_cie == 0 || !parse_cie(module, here - back_to_cie, &fde->cie))
        return false;
    fde->start = cursor_pointer(&entry, fde->cie.pointer_encoding, module);
    fde->size = cursor_number(&entry, fde->cie.pointer_encoding);
    if (fde->cie.has_augmentation_data)
        cursor_block(&entry);
    fde->instructions = entry;
    return !entry.failed;
}

static bool covers(const struct fde *fde, uintptr_t address)
{
    return address - fde->start < fde->size;
}

uintptr_t fde_next(const struct unwind_module *module, struct cursor *section, struct fde *fde)
{
    for (;;) {
        uintptr_t address = cursor_address(section, module);
        struct cursor entry = take_entry(section);
        if (cursor_left(&entry) == 0)
            return 0;
        if (parse_fde(module, entry, fde))
            return address;
    }
}

static bool search_section(const struct unwind_module *module, uintptr_t eh_frame, uintptr_t address, struct fde *fde)
{
    struct cursor section = cursor_at(module, eh_frame);
    while (fde_next(module, &section, fde))
        if (covers(fde, address))
            return true;
    return false;
}

static struct table_row table_row(const uint8_t *table, size_t index)
{
    struct table_row row;
    __builtin_memcpy(&row, table + index * sizeof row, sizeof row);
    return row;
}

static bool search_table(const struct unwind_module *module, struct cursor table, size_t count, uintptr_t address,
                         struct fde *fde)
{
    if (count == 0 || count > cursor_left(&table) / sizeof(struct table_row))
        return false;

    /* This finds the last row that starts at or before the address, with no branch to mispredict. */
    intptr_t wanted = (intptr_t)(address - module->eh_frame_hdr);
    size_t first = 0;
    while (count > 1) {
        size_t half = count / 2;
        first += table_row(table.at, first + half).code <= wanted ? half : 0;
        count -= half;
    }
    struct cursor section = cursor_at(module, module->eh_frame_hdr + (uintptr_t)table_row(table.at, first).fde);
    return parse_fde(module, take_entry(&section), fde) && covers(fde, address);
}

bool fde_find(const struct unwind_module *module, uintptr_t address, struct fde *fde)
{
    if (!module->eh_frame_hdr)
        return module->eh_frame && search_section(module, module->eh_frame, address, fde);

    struct cursor header = cursor_at(module, module->eh_frame_hdr);
    uint8_t version = cursor_u8(&header);
    uint8_t section_encoding = cursor_u8(&header);
    uint8_t count_encoding = cursor_u8(&header);
    uint8_t table_encoding = cursor_u8(&header);
    uintptr_t eh_frame = cursor_pointer(&header, section_encoding, module);
    if (header.failed || version != 1)
        return false;
    if (count_encoding == ENCODING_OMITTED || table_encoding != TABLE_ENCODING)
        return search_section(module, eh_frame, address, fde);
    size_t count = cursor_number(&header, count_encoding);
    return search_table(module, header, count, address, fde);
}

bool unwind_find_function(const struct unwind_module *module, uintptr_t address, struct unwind_function *function)
{
    struct fde fde;
    if (!fde_find(module, address, &fde))
        return false;
    *function = (struct unwind_function){.start = fde.start, .size = fde.size};
    return true;
}

uintptr_t unwind_find_eh_frame(const struct unwind_module *module)
{
    struct cursor header = cursor_at(module, module->eh_frame_hdr);
    cursor_u8(&header);
    uint8_t encoding = cursor_u8(&header);
    cursor_take(&header, 2);
    uintptr_t eh_frame = cursor_pointer(&header, encoding, module);
    return header.failed ? 0 : eh_frame;
}
