#include "symbols/line_table.h"

#include <dwarf.h>
#include <stdlib.h>

#include "symbols/source_path.h"

struct line_header {
    const struct line_sections *sections;
    unsigned offset_size;
    unsigned version;
    unsigned instruction_size;
    int line_base;
    unsigned line_range;
    unsigned opcode_base;
    struct bytes operand_counts;
    struct cursor names; /* the lists of directories and files */
    struct cursor program;
};

static bool read_header(const struct line_sections *sections, uint64_t offset, struct line_header *header)
{
    *header = (struct line_header){.sections = sections, .offset_size = 4};
    struct cursor section = cursor_of(bytes_from(sections->line, offset));
    uint64_t size = cursor_u32(&section);
    if (size == UINT32_MAX) {
        header->offset_size = 8;
        size = cursor_u64(&section);
    }
    struct cursor unit = cursor_of(cursor_take(&section, size));
    header->version = cursor_u16(&unit);
    if (header->version >= 5)
        cursor_take(&unit, 2); /* the sizes of an address and a segment selector */
    uint64_t header_size = cursor_uint(&unit, header->offset_size);
    struct cursor fields = cursor_of(cursor_take(&unit, header_size));
    header->instruction_size = cursor_u8(&fields);
    cursor_take(&fields, header->version >= 4 ? 2 : 1); /* operations per instruction, and default_is_stmt */
    header->line_base = (cursor_u8(&fields) ^ 0x80) - 0x80;
    header->line_range = cursor_u8(&fields);
    header->opcode_base = cursor_u8(&fields);
    header->operand_counts = cursor_take(&fields, header->opcode_base - 1);
    header->names = fields;
    header->program = unit;
    return !fields.failed && header->version >= 2 && header->version <= 5 && header->line_range;
}

/* Before version 5, entry 0 of each list is implied. */
static void read_old_names(struct line_table *table, struct cursor *names, const char *unit_directory)
{
    struct line_file entry = {.name = unit_directory};
    do
        VEC_PUSH(&table->directories, entry);
    while (*(entry.name = cursor_string(names)));
    entry.name = NULL;
    VEC_PUSH(&table->files, entry);
    while (*(entry.name = cursor_string(names))) {
        entry.directory = cursor_varint(names);
        cursor_varint(names); /* time */
        cursor_varint(names); /* size */
        VEC_PUSH(&table->files, entry);
    }
}

/* Gives a string or a number, as the form has it. Each form takes at least one byte, or fails the cursor. */
static const char *read_form(struct line_header *header, uint64_t form, uint64_t *number)
{
    static const uint8_t sizes[] = {
        [DW_FORM_data1] = 1, [DW_FORM_data2] = 2, [DW_FORM_data4] = 4, [DW_FORM_data8] = 8, [DW_FORM_data16] = 16};
    struct cursor *names = &header->names;
    switch (form) {
    case DW_FORM_string:
        return cursor_string(names);
    case DW_FORM_line_strp:
        return bytes_string(header->sections->line_str, cursor_uint(names, header->offset_size));
    case DW_FORM_strp:
        return bytes_string(header->sections->str, cursor_uint(names, header->offset_size));
    case DW_FORM_udata:
        *number = cursor_varint(names);
        return NULL;
    case DW_FORM_block:
        cursor_take(names, cursor_varint(names));
        return NULL;
    default:
        *number = cursor_uint(names, form < sizeof sizes && sizes[form] ? sizes[form] : UINT64_MAX);
        return NULL;
    }
}

static void read_name_list(struct line_table *table, struct line_header *header, bool of_files)
{
    uint64_t field_count = cursor_u8(&header->names);
    struct cursor format = header->names;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        cursor_varint(&header->names);
    for (uint64_t left = cursor_varint(&header->names); left && field_count && !header->names.failed; left--) {
        struct line_file entry = {0};
        struct cursor fields = format;
        for (uint64_t i = 0; i < field_count; i++) {
            uint64_t content = cursor_varint(&fields);
            uint64_t number = 0;
            const char *text = read_form(header, cursor_varint(&fields), &number);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (of_files)
            VEC_PUSH(&table->files, entry);
        else
            VEC_PUSH(&table->directories, entry);
    }
}

/* The registers of the line program that matter here, and where its rows go. */
struct line_machine {
    struct line_table *table;
    const struct elf_file *file;
    struct line_row row;
    size_t first_row; /* of the open sequence */
};

static void begin_sequence(struct line_machine *machine)
{
    machine->row = (struct line_row){.file = 1, .line = 1};
    machine->first_row = machine->table->rows.count;
}

/* Of several rows at one address, the last describes the instruction. */
static void emit_row(struct line_machine *machine)
{
    struct line_table *table = machine->table;
    if (table->rows.count > machine->first_row && VEC_LAST(&table->rows).address == machine->row.address)
        table->rows.count--;
    VEC_PUSH(&table->rows, machine->row);
}

static void end_sequence(struct line_machine *machine)
{
    struct line_table *table = machine->table;
    struct line_sequence sequence = {machine->first_row, table->rows.count - machine->first_row};
    uint64_t start = sequence.row_count ? table->rows.items[sequence.first_row].address : 0;
    if (sequence.row_count && elf_file_is_code(machine->file, start)) {
        range_map_add(&table->ranges, start, machine->row.address, (uint32_t)table->sequences.count);
        VEC_PUSH(&table->sequences, sequence);
    } else {
        table->rows.count = sequence.first_row;
    }
    begin_sequence(machine);
}

static void run_extended(struct line_machine *machine, struct cursor *program)
{
    struct cursor operation = cursor_of(cursor_take(program, cursor_varint(program)));
    uint64_t opcode = cursor_u8(&operation);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (opcode == DW_LNE_set_address)
        machine->row.address = cursor_uint(&operation, operation.left);
}

static void run_standard(struct line_machine *machine, struct line_header *header, unsigned opcode)
{
    struct cursor *program = &header->program;
    switch (opcode) {
    case DW_LNS_copy:
        emit_row(machine);
        break;
    case DW_LNS_advance_pc:
        machine->row.address += cursor_varint(program) * header->instruction_size;
        break;
    case DW_LNS_advance_line:
        machine->row.line += (uint32_t)cursor_signed_varint(program);
        break;
    case DW_LNS_set_file:
        machine->row.file = (uint32_t)cursor_varint(program);
        break;
    case DW_LNS_const_add_pc:
        machine->row.address += (uint64_t)(255 - header->opcode_base) / header->line_range * header->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->row.address += cursor_u16(program);
        break;
    default:
        for (unsigned left = header->operand_counts.data[opcode - 1]; left; left--)
            cursor_varint(program);
    }
}

static void run_program(struct line_table *table, struct line_header *header, const struct elf_file *file)
{
    struct line_machine machine = {.table = table, .file = file};
    begin_sequence(&machine);
    while (header->program.left) {
        unsigned opcode = cursor_u8(&header->program);
        if (opcode >= header->opcode_base) {
            unsigned step = opcode - header->opcode_base;
            machine.row.address += (uint64_t)(step / header->line_range) * header->instruction_size;
            machine.row.line += (uint32_t)header->line_base + step % header->line_range;
            emit_row(&machine);
        } else if (opcode == 0) {
            run_extended(&machine, &header->program);
        } else {
            run_standard(&machine, header, opcode);
        }
    }
}

bool line_table_init(struct line_table *table, const struct line_sections *sections, uint64_t offset,
                     const char *unit_directory, const struct elf_file *file)
{
    *table = (struct line_table){0};
    struct line_header header;
    if (!read_header(sections, offset, &header))
        return false;
    if (header.version >= 5) {
        read_name_list(table, &header, false);
        read_name_list(table, &header, true);
    } else {
        read_old_names(table, &header.names, unit_directory);
    }
    if (unit_directory && table->directories.count)
        table->directories.items[0].name = unit_directory;
    if (file)
        run_program(table, &header, file);
    return !header.names.failed && !header.program.failed;
}

void line_table_deinit(struct line_table *table)
{
    vec_deinit(&table->directories);
    vec_deinit(&table->files);
    vec_deinit(&table->rows);
    vec_deinit(&table->sequences);
    range_map_deinit(&table->ranges);
}

const struct line_row *line_table_find(struct line_table *table, uint64_t address)
{
    const struct range *range = range_map_find(&table->ranges, address);
    if (!range)
        return NULL;
    const struct line_sequence *sequence = &table->sequences.items[range->value];
    const struct line_row *row = &table->rows.items[sequence->first_row];
    for (size_t count = sequence->row_count; count > 1; count -= count / 2)
        if (row[count / 2].address <= address)
            row += count / 2;
    return row;
}

const char *line_table_path(struct line_table *table, uint64_t index, struct interner *strings)
{
    if (index >= table->files.count)
        return NULL;
    struct line_file *file = &table->files.items[index];
    if (file->path || !file->name || file->directory >= table->directories.count)
        return file->path;
    const struct line_file *directories = table->directories.items;
    char *in_unit = path_resolve(file->directory ? directories[file->directory].name : NULL, file->name);
    char *path = path_resolve(directories[0].name, in_unit);
    file->path = intern_text(strings, path);
    free(path);
    free(in_unit);
    return file->path;
}
