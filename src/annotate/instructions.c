/* Disassembles the code at which a function has cost, and puts the lines that it comes from in between. */
#include "annotate/annotator.h"

#include "base/clock.h"
#include "base/text.h"
#include "patch/code.h"
#include "symbols/names.h"
#include "symbols/plt.h"
#include "symbols/symbols.h"

/* One module, and the costs in it that are still to be placed. */
struct listing {
    struct annotator *annotator;
    const struct module *module;
    struct code code;
    struct symbols_module *symbols;
    const struct place_cost *next, *end;
    struct symbols_frame own, inlined; /* the lines that were shown last */
};

struct error *recorded_module_open(const struct recording *recording, uint32_t id, struct elf_file **out)
{
    const struct module *module = &recording->modules[id];
    struct elf_file *file = module->path[0] == '/' ? elf_file_open(module->path) : NULL;
    if (!file)
        return error_hint(error_new(STATUS_FAILED, "the code of %s cannot be read here",
                                    *module->path ? module->path : "this function"),
                          "A recording holds no instructions, so the recorded file must be at that path.");
    bool is_same = module->build_id ? text_equal(module->build_id, file->build_id.hex)
                                    : recording->run_count > 1 &&
                                          file->status.st_mtime <= recording->runs[1].unix_time / NS_PER_SECOND;
    if (is_same) {
        *out = file;
        return NULL;
    }
    elf_file_close(file);
    return error_hint(error_new(STATUS_FAILED, "%s is not the build that was recorded", module->path),
                      module->build_id ? "Put back the file with the build id %s, or record again."
                                       : "It has no build id%s, and is newer than the recording. Record again.",
                      module->build_id ?: "");
}

/* ---- One instruction ---- */

static char *name_of_target(struct listing *listing, const struct instruction *instruction, struct code_range function)
{
    struct code *code = &listing->code;
    uint64_t target = instruction->target;
    if (!instruction->has_target || instruction->flow == FLOW_NEXT ||
        (target > function.start && target < function.end))
        return NULL;
    const struct symbol *symbol = symtab_find(&code->symtab, target);
    const char *name = instruction->is_indirect     ? plt_slot_target(code->file, &code->symtab, target)
                       : code_is_stub(code, target) ? plt_target(code->file, &code->symtab, target)
                       : symbol                     ? symbol->name
                                                    : NULL;
    CLEANUP(free) char *plain = name ? name_without_suffix(name) : NULL;
    return plain ? name_bare(plain) : NULL;
}

/* Gives the text of the instruction at this address, and its size. */
static char *disassemble(struct listing *listing, uint64_t address, struct code_range function, size_t *size)
{
    struct instruction instruction;
    *size = listing->code.file->machine == EM_X86_64 ? 1 : 4;
    if (!code_decode(&listing->code, address, &instruction))
        return xstrdup("(not known to the disassembler)");
    *size = instruction.bytes.size;
    CLEANUP(free) char *target = name_of_target(listing, &instruction, function);
    char *text = xformat("%-7s %s%s%s", instruction.mnemonic, instruction.operands, target ? "  # " : "", target ?: "");
    text_trim(text);
    return text;
}

/* A cost lies at an instruction that was interrupted, or inside one that made a call. */
static void take_costs(struct listing *listing, uint64_t end, struct annotation_row *row)
{
    for (; listing->next < listing->end && listing->next->address < end; listing->next++) {
        estimate_add(&row->self, listing->next->self);
        estimate_add(&row->total, listing->next->total);
    }
}

/* Gives the innermost frame of the annotated function, or NULL. */
static const struct symbols_frame *find_own_frame(const struct listing *listing, struct symbols_location location)
{
    const struct annotator *annotator = listing->annotator;
    for (size_t i = 0; i < location.count; i++)
        if (text_equal(location.frames[i].function.name,
                       annotator->recording->functions[annotator->request.function].short_name))
            return &location.frames[i];
    return NULL;
}

static bool move_to_line(struct symbols_frame *shown, const struct symbols_frame *frame)
{
    if (!frame->file || !frame->line ||
        (shown->line == frame->line && shown->file && text_equal(shown->file, frame->file)))
        return false;
    *shown = *frame;
    return true;
}

static void add_lines(struct listing *listing, const struct symbols_frame *own, const struct symbols_frame *innermost)
{
    bool has_moved = move_to_line(&listing->own, own);
    if (has_moved || (own == innermost && listing->inlined.line && own->file && own->line)) {
        annotator_own_source(listing->annotator, own->file);
        annotator_add(listing->annotator,
                      (struct annotation_row){ANNOTATION_LINE, .file = own->file, .line = own->line});
        listing->inlined = (struct symbols_frame){0};
    }
    if (own != innermost && move_to_line(&listing->inlined, innermost))
        annotator_add(listing->annotator, (struct annotation_row){ANNOTATION_INLINED, NULL, innermost->function.name,
                                                                  innermost->file, innermost->line});
}

/* ---- Functions and modules ---- */

static void add_title(struct listing *listing, uint64_t address)
{
    struct symbols_location location;
    symbols_resolve(listing->symbols, &address, 1, &location);
    CLEANUP(free)
    char *title = xformat("%s in %s", location.count ? location.frames[location.count - 1].function.name : "code",
                          listing->module->path);
    annotator_add(listing->annotator, (struct annotation_row){ANNOTATION_TITLE, title, .address = address});
    listing->own = listing->inlined = (struct symbols_frame){0};
}

/* Of a function into which the annotated one was inlined, this lists only the instructions that come from it. */
static void add_function(struct listing *listing, struct code_range function)
{
    bool is_host = true;
    for (const struct place_cost *cost = listing->next; cost < listing->end && cost->address < function.end; cost++)
        is_host &= cost->is_hosted;
    add_title(listing, function.start);
    size_t size;
    for (uint64_t address = function.start; address < function.end && code_bytes(&listing->code, address).size;
         address += size) {
        CLEANUP(free) char *text = disassemble(listing, address, function, &size);
        struct annotation_row row = {ANNOTATION_INSTRUCTION, text, .address = address};
        take_costs(listing, address + size, &row);
        struct symbols_location location;
        symbols_resolve(listing->symbols, &address, 1, &location);
        const struct symbols_frame *own = find_own_frame(listing, location);
        if (is_host && !own && !annotation_has_cost(&row))
            continue;
        if (own) {
            add_lines(listing, own, location.frames);
            row.file = own->file;
            row.line = own->line;
        }
        annotator_add(listing->annotator, row);
    }
}

static void add_functions(struct listing *listing)
{
    while (listing->next < listing->end) {
        const struct place_cost *first = listing->next;
        struct code_range function;
        if (code_find_function(&listing->code, first->address, &function))
            add_function(listing, function);
        if (listing->next != first)
            continue;
        annotator_add(listing->annotator,
                      (struct annotation_row){ANNOTATION_INSTRUCTION, "(in no known function)",
                                              .address = first->address, .self = first->self, .total = first->total});
        listing->next++;
    }
}

static struct error *add_module(struct annotator *annotator, const struct place_cost *first,
                                const struct place_cost *end)
{
    struct listing listing = {annotator, &annotator->recording->modules[first->module], .next = first, .end = end};
    struct elf_file *file = NULL;
    TRY(recorded_module_open(annotator->recording, first->module, &file));
    struct error *error = code_init(&listing.code, file, NULL);
    if (!error) {
        const struct build_id *build_id = &listing.code.file->build_id;
        struct symbolizer *symbolizer = symbolizer_create(NULL);
        listing.symbols = symbolizer_open(
            symbolizer, &(struct symbols_source){listing.module->path, build_id->bytes, build_id->size});
        add_functions(&listing);
        symbolizer_destroy(symbolizer);
    }
    code_deinit(&listing.code);
    elf_file_close(file);
    return error;
}

static int by_address(const void *a, const void *b)
{
    const struct place_cost *first = a, *second = b;
    return COMPARE(first->module, second->module) ?: COMPARE(first->address, second->address);
}

struct error *annotate_instructions(struct annotator *annotator)
{
    VEC_SORT(&annotator->costs, by_address);
    const struct place_cost *costs = annotator->costs.items;
    for (size_t first = 0, end = 0; first < annotator->costs.count; first = end) {
        while (end < annotator->costs.count && costs[end].module == costs[first].module)
            end++;
        TRY(add_module(annotator, costs + first, costs + end));
    }
    return NULL;
}
