#include "patch/allocators/extent.h"

#include "base/sort.h"
#include "base/text.h"

enum {
    /* The entries that hand over to a slow path are small. The large ones would only take time to decode. */
    LARGEST_QUICK_PATH = 2048,
    OPERATOR_DEPTH = 2,
    /* An unknown allocator may call the program's own functions, for instance to report an error. */
    UNKNOWN_ALLOCATOR_DEPTH = 4,
    KNOWN_ALLOCATOR_DEPTH = 32,
    /* Without symbols between them, two functions this close have only padding between them. */
    MOST_PADDING = 32,
};

typedef VEC(struct region_span) span_vec;

/* Adds to `reached` the starts of the functions that those in `start` call, to this depth, but follows no call to an
 * entry. Returns whether there was such a call. It empties `start`. */
static bool follow_calls(struct code *code, const struct allocator_search *search, address_vec *start, unsigned depth,
                         struct map *reached)
{
    bool calls_entry = false;
    for (; depth > 0 && start->count; depth--) {
        CLEANUP(vec_deinit) address_vec callees = {0};
        struct code_range function;
        VEC_FOREACH (address, start)
            if (code_find_function(code, *address, &function))
                code_add_callees(code, function, &callees);
        start->count = 0;
        VEC_FOREACH (callee, &callees) {
            bool is_entry = allocator_with_entry(search, *callee);
            calls_entry |= is_entry;
            if (is_entry || !code_find_function(code, *callee, &function) || map_find(reached, function.start))
                continue;
            map_put(reached, function.start, function.end);
            VEC_PUSH(start, function.start);
        }
    }
    start->count = 0;
    return calls_entry;
}

/* ---- Operators ---- */

/* An unknown allocator may reach its inner functions through pointers, so there it is enough to call no entry. */
static bool belongs_to(struct code *code, const struct allocator_search *search, const struct family *family,
                       uint64_t address, const struct map *inner)
{
    CLEANUP(vec_deinit) address_vec start = {0};
    CLEANUP(map_deinit) struct map reached = {0};
    VEC_PUSH(&start, address);
    if (!follow_calls(code, search, &start, OPERATOR_DEPTH, &reached) && family->id == REGION_ALLOCATOR_OTHER)
        return true;
    struct map_entry function;
    for (size_t at = 0; map_next(&reached, &at, &function);)
        if (map_find(inner, function.key))
            return true;
    return false;
}

void extent_claim_operators(struct code *code, struct allocator_search *search)
{
    for (size_t i = 0; search->operators.count && i < search->allocators.count; i++) {
        struct found_allocator *allocator = &search->allocators.items[i];
        CLEANUP(vec_deinit) address_vec start = {0};
        CLEANUP(map_deinit) struct map inner = {0};
        struct code_range function;
        VEC_FOREACH (entry, &allocator->entries)
            if (code_find_function(code, entry->address, &function) &&
                function.end - function.start <= LARGEST_QUICK_PATH)
                VEC_PUSH(&start, entry->address);
        follow_calls(code, search, &start, 1, &inner);
        VEC_FOREACH (entry, &search->operators)
            if (!allocator_with_entry(search, entry->address) &&
                belongs_to(code, search, allocator->family, entry->address, &inner))
                VEC_PUSH(&allocator->entries, *entry);
    }
}

/* ---- Code and variables ---- */

/* In a C name the part may follow a prefix, as in _rjem_je_arena_new. In a mangled name it must be the outermost scope,
 * or the function's own name, since a template of the program's may have the allocator's types as arguments. */
static bool starts_word(const char *name, const char *part)
{
    if (text_starts_with(name, "_Z")) {
        const char *first = name + strcspn(name, "0123456789");
        first += strspn(first, "0123456789");
        if (text_starts_with(first, "_GLOBAL__N_1"))
            first += strlen("_GLOBAL__N_1") + strspn(first + strlen("_GLOBAL__N_1"), "L0123456789");
        return text_starts_with(first, part);
    }
    const char *found = text_starts_with(name, "_R") ? NULL : strstr(name, part);
    return found && (found == name || found[-1] == '_');
}

static bool is_inner_name(const struct family *family, const char *name)
{
    for (const char *const *part = family->inner_names; part && *part; part++)
        if (starts_word(name, *part))
            return true;
    return false;
}

static bool is_slow_path(const struct family *family, const char *name)
{
    for (const char *const *part = family->slow_paths; part && *part; part++) {
        const char *found = strstr(name, *part);
        if (found && is_inner_name(family, name) && found[strlen(*part)] != '_')
            return true;
    }
    return false;
}

/* If there are too many spans, the smallest gaps are closed. Code in those is nearly always the allocator's too. */
static void merge_spans(span_vec *spans, uint64_t gap, bool may_widen, struct region_spans *out)
{
    VEC_SORT_BY_KEY(spans);
    do {
        size_t kept = 0;
        VEC_FOREACH (span, spans) {
            if (kept && span->start <= spans->items[kept - 1].end + gap)
                spans->items[kept - 1].end = MAX(spans->items[kept - 1].end, span->end);
            else
                spans->items[kept++] = *span;
        }
        spans->count = kept;
        gap = 2 * gap + 1;
    } while (may_widen && spans->count > REGION_MOST_SPANS);
    for (out->count = 0; out->count < MIN(spans->count, REGION_MOST_SPANS); out->count++)
        out->items[out->count] = spans->items[out->count];
}

/* With a symbol table, the names say which functions are the allocator's. Without one, its calls have to. */
void extent_measure(struct code *code, const struct allocator_search *search, const struct found_allocator *allocator,
                    struct region_allocator_plan *plan)
{
    CLEANUP(vec_deinit) span_vec functions = {0};
    CLEANUP(vec_deinit) span_vec variables = {0};
    bool has_inner_names = false;
    VEC_FOREACH (symbol, &search->definitions.all) {
        if (!symbol->size || !is_inner_name(allocator->family, symbol->name))
            continue;
        has_inner_names |= is_slow_path(allocator->family, symbol->name);
        VEC_PUSH(symbol->is_function ? &functions : &variables,
                 (struct region_span){symbol->address, symbol->address + symbol->size});
    }

    CLEANUP(vec_deinit) address_vec start = {0};
    CLEANUP(map_deinit) struct map reached = {0};
    VEC_FOREACH (entry, &allocator->entries)
        if (entry->signature.action < REGION_MMAP)
            VEC_PUSH(&start, entry->address);
    for (size_t i = 0; i < REGION_CONTROLS; i++)
        if (allocator->controls[i])
            VEC_PUSH(&start, allocator->controls[i]);
    struct code_range function;
    VEC_FOREACH (address, &start)
        if (code_find_function(code, *address, &function))
            map_put(&reached, function.start, function.end);
    if (!has_inner_names)
        follow_calls(code, search, &start,
                     allocator->family->id == REGION_ALLOCATOR_OTHER ? UNKNOWN_ALLOCATOR_DEPTH : KNOWN_ALLOCATOR_DEPTH,
                     &reached);
    struct map_entry found;
    for (size_t at = 0; map_next(&reached, &at, &found);)
        VEC_PUSH(&functions, (struct region_span){found.key, found.value});

    merge_spans(&functions, code->file->machine == EM_X86_64 ? MOST_PADDING / 2 : MOST_PADDING, true, &plan->code);
    merge_spans(&variables, 0, false, &plan->data);
}

/* ---- Inlining ---- */

struct inlining_search {
    struct code *code;
    const struct allocator_search *search;
    const struct region_spans *own;
    struct map slow_paths;
    const char *found;
};

static bool spans_hold(const struct region_spans *spans, uint64_t address)
{
    for (size_t i = 0; i < spans->count; i++)
        if (address >= spans->items[i].start && address < spans->items[i].end)
            return true;
    return false;
}

/* The compiler names the parts that it splits off a function after that function, with a dot and a suffix. */
static bool is_part_of_entry(const struct allocator_search *search, const char *name)
{
    size_t length = strcspn(name, ".");
    VEC_FOREACH (allocator, &search->allocators)
        VEC_FOREACH (entry, &allocator->entries)
            if (strlen(entry->name) == length && strncmp(entry->name, name, length) == 0)
                return true;
    return false;
}

static void check_caller(void *context, uint64_t from, uint64_t to)
{
    struct inlining_search *inlining = context;
    if (inlining->found || !map_find(&inlining->slow_paths, to) || spans_hold(inlining->own, from))
        return;
    const struct symbol *caller = symtab_find(&inlining->code->symtab, from);
    if (caller && !is_part_of_entry(inlining->search, caller->name) && code_confirm_branch(inlining->code, from, to))
        inlining->found = caller->name;
}

const char *extent_find_inlining(struct code *code, const struct allocator_search *search,
                                 const struct found_allocator *allocator, const struct region_allocator_plan *plan)
{
    struct inlining_search inlining = {code, search, &plan->code};
    struct code_range all = {UINT64_MAX, 0};
    VEC_FOREACH (symbol, &search->definitions.all) {
        if (symbol->is_function && is_slow_path(allocator->family, symbol->name)) {
            map_put(&inlining.slow_paths, symbol->address, 1);
            all = (struct code_range){MIN(all.start, symbol->address), MAX(all.end, symbol->address + 1)};
        }
    }
    if (all.end)
        code_scan_branches(code, all, check_caller, &inlining);
    map_deinit(&inlining.slow_paths);
    return inlining.found;
}
