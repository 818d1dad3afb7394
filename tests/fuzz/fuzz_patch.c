/* The planner of patches. The input is read as the code of a module, for each CPU, and as an ELF file. */
#include "patch/allocators/allocator_plans.h"
#include "patch/plan.h"
#include "patch/tracing/inspection.h"

enum {
    ADDRESS = 0x1000,
    FUNCTION_SIZE = 24,
    FUNCTIONS = 4
};

/* The runtime trusts these bounds. */
static void check(const struct region_patch *patch)
{
    bool fits = patch->kept + patch->moved <= REGION_PATCH_BYTES && patch->fixup_count <= REGION_PATCH_FIXUPS &&
                patch->place_count <= REGION_PATCH_PLACES;
    for (size_t i = 0; fits && i < patch->fixup_count; i++)
        fits = patch->fixups[i].at + 4 <= patch->fixups[i].instruction_end &&
               patch->fixups[i].instruction_end <= REGION_TRAMPOLINE_SIZE;
    if (!fits)
        abort();
}

static void plan_code(struct bytes input, uint16_t machine)
{
    struct elf_section text = {
        .name = ".text",
        .header = {.sh_type = SHT_PROGBITS, .sh_flags = SHF_EXECINSTR, .sh_addr = ADDRESS, .sh_size = input.size}};
    struct elf_file file = {.bytes = input, .machine = machine, .sections = &text, .section_count = 1};
    CLEANUP(code_deinit) struct code code = {.file = &file};
    if (decoder_create(machine, &code.decoder))
        abort();
    struct function_plan plans[FUNCTIONS];
    for (size_t i = 0; i < FUNCTIONS; i++) {
        plans[i].address = ADDRESS + i * FUNCTION_SIZE;
        VEC_PUSH(&code.symtab.symbols, (struct symbol){plans[i].address, FUNCTION_SIZE - 7 * i, "function"});
    }
    symtab_index(&code.symtab);
    plan_functions(&code, plans, FUNCTIONS);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        if (plans[i].refusal)
            continue;
        check(&plans[i].patch);
        plan_allows_plain_hook(&code, &plans[i]);
    }
}

static void inspect_module(struct elf_file *file)
{
    CLEANUP(code_deinit) struct code code = {0};
    if (code_init(&code, file, NULL))
        abort();
    struct function_plan plans[4 * FUNCTIONS];
    size_t count = MIN(code.symtab.symbols.count, COUNT_OF(plans));
    for (size_t i = 0; i < count; i++)
        plans[i].address = code.symtab.symbols.items[i].address;
    plan_functions(&code, plans, count);
    inspect_functions(&code, plans, count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    plan_code((struct bytes){data, size}, EM_X86_64);
    plan_code((struct bytes){data, size}, EM_AARCH64);
    struct elf_file *file = elf_file_adopt(memcpy(xmalloc(size), data, size), size);
    CLEANUP(buffer_deinit) struct buffer plans = {0};
    if (file)
        allocator_plans_make(file, NULL, &plans);
    if (file && file->machine == EM_X86_64)
        inspect_module(file);
    elf_file_close(file);
    return 0;
}
