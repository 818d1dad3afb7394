/* Names the global variable at an address. It is asked seldom, so it searches the symbol tables as they are. */
#include "base/demangle.h"
#include "base/text.h"
#include "symbols/module.h"

static void visit_file(struct elf_file *file, variable_visitor *visit, void *context)
{
    struct bytes entries, names;
    if (!elf_file_is_intact(file) || !elf_file_read_symbols(file, &entries, &names))
        return;
    for (size_t i = 0; i < entries.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym entry;
        memcpy(&entry, entries.data + i * sizeof entry, sizeof entry);
        int type = ELF64_ST_TYPE(entry.st_info);
        if ((type != STT_OBJECT && type != STT_TLS) || entry.st_shndx == SHN_UNDEF || !entry.st_size)
            continue;
        const char *symbol = bytes_string(names, entry.st_name);
        if (symbol && *symbol)
            visit(context, &entry, symbol);
    }
}

void module_each_variable(struct symbols_module *module, variable_visitor *visit, void *context)
{
    symbols_resolve(module, NULL, 0, NULL); /* This finds the debug file. */
    visit_file(module->files.loaded, visit, context);
    visit_file(module->files.debug, visit, context);
}

/* Compilers add a suffix such as ".0" or ".llvm.123" to a static variable, and linkers a version. */
char *variable_name(const char *symbol)
{
    size_t length = mangling_of(symbol) == MANGLING_NONE ? strcspn(symbol, ".@") : strlen(symbol);
    CLEANUP(free) char *bare = xformat("%.*s", (int)length, symbol);
    return *bare ? demangle_name(bare) ?: TAKE(bare) : NULL;
}

struct search {
    uint64_t address, start;
    const char *symbol;
};

static void test_variable(void *context, const Elf64_Sym *entry, const char *symbol)
{
    struct search *search = context;
    if (!search->symbol && ELF64_ST_TYPE(entry->st_info) == STT_OBJECT &&
        search->address - entry->st_value < entry->st_size)
        *search = (struct search){search->address, entry->st_value, symbol};
}

char *symbols_variable(struct symbols_module *module, uint64_t address, uint64_t *start)
{
    struct search search = {.address = address};
    module_each_variable(module, test_variable, &search);
    *start = search.start;
    return search.symbol ? variable_name(search.symbol) : NULL;
}
