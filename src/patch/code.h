/* The machine code of one executable or library: its bytes, where its functions lie, and what jumps where. Addresses
 * are ELF virtual addresses. Use it from one thread at a time. */
#pragma once

#include "patch/decoder.h"
#include "symbols/symtab.h"

struct code_range {
    uint64_t start, end;
};

struct code {
    struct elf_file *file;
    struct symtab symtab;
    struct decoder *decoder;
};

/* `debug` is a separate file with the module's symbols, or NULL. Both files must outlast the code. */
struct error *code_init(struct code *code, struct elf_file *file, struct elf_file *debug);
void code_deinit(struct code *code);
DEFINE_DEINIT(code_deinit, struct code)

/* The bytes from this address to the end of its section. They are empty if the address is not code. */
struct bytes code_bytes(const struct code *code, uint64_t address);

bool code_decode(struct code *code, uint64_t address, struct instruction *out);

/* The function that holds the address, by the symbols or else by the unwind tables. False if neither knows one. */
bool code_find_function(struct code *code, uint64_t address, struct code_range *out);

/* Whether the address is in one of the linker's stubs, which lead to other modules. */
bool code_is_stub(const struct code *code, uint64_t address);

typedef void branch_visitor(void *context, uint64_t from, uint64_t to);

/* Visits every direct jump and call in the module that leads into `targets`. This does not decode, so that it takes
 * about a millisecond for each megabyte. On x86-64 it therefore also visits some bytes that only look like a jump,
 * which code_confirm_branch() tells apart. */
void code_scan_branches(const struct code *code, struct code_range targets, branch_visitor *visit, void *context);

/* Decodes the function around `from` as far as that address. The answer is yes if that cannot be done. */
bool code_confirm_branch(struct code *code, uint64_t from, uint64_t to);

typedef VEC(uint64_t) address_vec;

/* Adds the destinations of the function's direct calls, and of its jumps to other functions, except stubs. Returns
 * whether it also calls code that its compiler cannot have known: through a pointer, or in another module. */
bool code_add_callees(struct code *code, struct code_range function, address_vec *callees);
