#include "patch/tracing/selection.h"

#include "base/demangle.h"
#include "base/text.h"
#include "patch/tracing/inspection.h"
#include "symbols/function_list.h"
#include "symbols/instrumented.h"
#include "symbols/names.h"

/* A function that a glob matched; or, if it has no name here, one that the runtime needs. */
struct candidate {
    struct chosen_function chosen;
    const char *signature; /* See signature_of(). */
    enum region_trace_role role;
    bool needs_no_patch;
};

struct match {
    size_t glob, candidate;
};

struct search {
    const struct trace_request *request;
    struct trace_selection *selection;
    struct module_files files;
    bool is_system;
    bool *applies;     /* for each glob */
    struct symtab all; /* every symbol, aliases too; it is never indexed */
    VEC(struct candidate) candidates;
    struct map candidate_at;
    VEC(struct match) matches;
    struct interner inlined;                        /* the signatures of the matches that were inlined somewhere */
    VEC(struct symbols_function) inlined_functions; /* by the same numbers */
};

static const char *keep(struct search *search, const char *text)
{
    return intern_text(&search->selection->strings, text);
}

/* The C library's internal functions are left alone, so its debug file is not wanted. */
static struct elf_file *find_debug_file(const struct trace_request *request, struct elf_file *file)
{
    if (elf_file_find(file, ".debug_info") || module_is_system_runtime(file))
        return NULL;
    return debug_search_find(request->search, &(struct debug_request){&file->build_id, file->path, NULL, file});
}

static void add_symbols(struct symtab *symtab, const struct module_files *files)
{
    symtab_add(symtab, elf_file_find(files->debug, ".symtab") ? files->debug : files->loaded);
}

/* What tells a function from its overloads, in the same words for a symbol and for debug information. The instances of
 * a generic Rust function count as one, as they do in every view. */
static const char *signature_of(struct search *search, struct symbols_function function)
{
    enum mangling mangling = mangling_of(function.linkage);
    CLEANUP(free) char *signature = mangling == MANGLING_CXX ? demangle_signature(function.linkage) : NULL;
    return keep(search, signature                                       ? signature
                        : function.linkage && mangling == MANGLING_NONE ? function.linkage
                                                                        : function.name);
}

/* ---- Symbols ---- */

/* Returns why a function is refused for its symbol alone, or NULL. */
static const char *judge_symbol(const struct search *search, const struct symbol *symbol, const char *plain)
{
    static const char *const helpers[] = {
        "__x86_", "__llvm_retpoline", "__morestack", "__rust_probestack", "OUTLINED_FUNCTION_", "__fentry__"};
    uint32_t unused;
    if (symbol->is_indirect)
        return "the loader chooses one of several versions of it";
    if (strstr(symbol->name + strlen(plain), "part"))
        return "this is only a part of it, which the compiler has split off";
    if (search->is_system && interner_find(search->request->runtime_uses, plain, &unused))
        return "Sonde's runtime calls it";
    if (text_starts_with(plain, "_Unwind_"))
        return "it is part of the unwinder";
    if (text_starts_with(plain, "caml") && plain[4] >= 'A' && plain[4] <= 'Z')
        return "OCaml's garbage collector reads its return address";
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (text_starts_with(plain, helpers[i]))
            return "it is a compiler's helper, which is not called like a function";
    return NULL;
}

static enum region_trace_role role_in_libc(const char *symbol)
{
    if (text_equal(symbol, "siglongjmp") || text_equal(symbol, "__longjmp_chk"))
        return REGION_ROLE_LONG_JUMP;
    if (text_equal(symbol, "dlopen") || text_equal(symbol, "dlmopen") || text_equal(symbol, "dlsym") ||
        text_equal(symbol, "dlvsym"))
        return REGION_ROLE_NEEDS_CALLER;
    return REGION_ROLE_TRACED_IN_LIBC;
}

static struct candidate *candidate_at(struct search *search, uint64_t address)
{
    uint64_t index;
    return map_get(&search->candidate_at, address, &index) ? &search->candidates.items[index] : NULL;
}

static struct candidate *add_candidate(struct search *search, uint64_t address)
{
    if (!candidate_at(search, address)) {
        map_put(&search->candidate_at, address, search->candidates.count);
        VEC_PUSH(&search->candidates,
                 (struct candidate){.chosen.address = address,
                                    .role = search->is_system ? REGION_ROLE_TRACED_IN_LIBC : REGION_ROLE_TRACED});
    }
    return candidate_at(search, address);
}

static bool is_matched_by(const struct search *search, size_t glob, struct symbols_function function)
{
    return search->applies[glob] && trace_glob_matches(&search->request->globs[glob], function.name, function.linkage);
}

static bool is_matched(const struct search *search, struct symbols_function function)
{
    for (size_t glob = 0; glob < search->request->glob_count; glob++)
        if (is_matched_by(search, glob, function))
            return true;
    return false;
}

static void add_matches(struct search *search, const struct candidate *candidate, struct symbols_function function)
{
    for (size_t glob = 0; glob < search->request->glob_count; glob++)
        if (is_matched_by(search, glob, function))
            VEC_PUSH(&search->matches, (struct match){glob, (size_t)(candidate - search->candidates.items)});
}

/* The cold part of a function is reached by a jump, and is no function to the user. */
static void match_symbol(struct search *search, const struct symbol *symbol)
{
    CLEANUP(free) char *plain = name_without_suffix(symbol->name);
    if (strstr(symbol->name + strlen(plain), "cold"))
        return;
    if (search->is_system && role_in_libc(plain) != REGION_ROLE_TRACED_IN_LIBC)
        add_candidate(search, symbol->address)->role = role_in_libc(plain);
    CLEANUP(free) char *name = name_bare(plain);
    struct symbols_function function = {name, name_is_mangled(plain) ? plain : NULL};
    if (!is_matched(search, function))
        return;
    struct candidate *candidate = add_candidate(search, symbol->address);
    if (!candidate->chosen.name) {
        candidate->chosen.name = keep(search, name);
        candidate->chosen.symbol = keep(search, symbol->name);
        candidate->signature = signature_of(search, function);
    }
    add_matches(search, candidate, function);
}

/* Any of a function's names may be a reason to refuse it. A name that differs by more than underscores, outside the C
 * library, is that of another function, which the compiler or the linker has merged with it. */
static void judge_alias(struct search *search, const struct symbol *symbol)
{
    struct candidate *candidate = candidate_at(search, symbol->address);
    if (!candidate || !candidate->chosen.name)
        return;
    struct chosen_function *chosen = &candidate->chosen;
    CLEANUP(free) char *plain = name_without_suffix(symbol->name);
    CLEANUP(free) char *name = name_bare(plain);
    if (!chosen->refusal)
        chosen->refusal = judge_symbol(search, symbol, plain);
    if (!search->is_system && !text_equal(name + strspn(name, "_"), chosen->name + strspn(chosen->name, "_")))
        chosen->namesake = keep(search, name);
}

static void note_instrumented(const struct symbol *symbol, void *search)
{
    struct candidate *candidate = candidate_at(search, symbol->address);
    if (candidate)
        candidate->needs_no_patch = true;
}

/* ---- Patches ---- */

/* A function in a role other than tracing goes on with its return address as it is, so it needs no inspection. */
static void plan_group(struct search *search, struct code *code, bool is_traced)
{
    CLEANUP(vec_deinit) VEC(struct function_plan) plans = {0};
    VEC_FOREACH (candidate, &search->candidates) {
        bool is_wanted = is_traced ? candidate->role <= REGION_ROLE_TRACED_IN_LIBC && !candidate->chosen.refusal &&
                                         !candidate->needs_no_patch
                                   : candidate->role > REGION_ROLE_TRACED_IN_LIBC;
        if (is_wanted)
            VEC_PUSH(&plans, (struct function_plan){.address = candidate->chosen.address});
    }
    if (!plans.count)
        return;
    plan_functions(code, plans.items, plans.count);
    if (is_traced)
        inspect_functions(code, plans.items, plans.count);
    VEC_FOREACH (plan, &plans) {
        struct candidate *candidate = candidate_at(search, plan->address);
        candidate->chosen.refusal = is_traced                                  ? plan->refusal
                                    : candidate->role == REGION_ROLE_LONG_JUMP ? "it does not return"
                                                                               : "it reads its own return address";
        if (!plan->refusal)
            VEC_PUSH(&search->selection->patches, (struct region_traced){candidate->role, plan->patch});
    }
}

static struct error *plan_patches(struct search *search)
{
    search->selection->is_too_large = search->candidates.count > REGION_MOST_TRACED;
    if (search->selection->is_too_large) {
        VEC_FOREACH (candidate, &search->candidates)
            candidate->chosen.refusal = "more than 50,000 functions of its module match";
        return NULL;
    }
    CLEANUP(code_deinit) struct code code = {0};
    TRY(code_init(&code, search->files.loaded, search->files.debug));
    instrumented_functions_visit(code.file, &code.symtab, note_instrumented, search);
    plan_group(search, &code, true);
    plan_group(search, &code, false);
    return NULL;
}

/* ---- Inlined calls ---- */

static void note_inlined(struct symbols_function function, void *context)
{
    struct search *search = context;
    if (is_matched(search, function) &&
        intern(&search->inlined, signature_of(search, function)) == search->inlined_functions.count)
        VEC_PUSH(&search->inlined_functions,
                 (struct symbols_function){keep(search, function.name),
                                           function.linkage ? keep(search, function.linkage) : NULL});
}

/* Debug information may lack the parameters of a template's instance, so the bare name is tried too. Instrumented code
 * counts its inlined calls by itself. */
static void find_inlined(struct search *search)
{
    struct module_files *files = &search->files;
    files->shared = debug_search_find_shared(search->request->search, module_files_dwarf(files));
    CLEANUP(interner_deinit) struct interner strings = {0};
    struct resolver *resolver =
        resolver_create(files, search->request->search, search->request->cache, files->loaded->path, &strings);
    search->selection->knows_inlining = function_list_visit_inlined(resolver, note_inlined, search);
    resolver_destroy(resolver);

    CLEANUP(free) bool *has_symbol = xcalloc(search->inlined_functions.count + 1, sizeof *has_symbol);
    VEC_FOREACH (candidate, &search->candidates) {
        uint32_t id;
        if (candidate->chosen.name && (interner_find(&search->inlined, candidate->signature, &id) ||
                                       interner_find(&search->inlined, candidate->chosen.name, &id))) {
            has_symbol[id] = true;
            candidate->chosen.is_inlined = !candidate->needs_no_patch;
        }
    }
    for (size_t id = 0; id < search->inlined_functions.count; id++) {
        struct symbols_function function = search->inlined_functions.items[id];
        if (has_symbol[id])
            continue;
        VEC_PUSH(&search->candidates,
                 (struct candidate){{.name = function.name, .refusal = "it was inlined at every call"}});
        add_matches(search, &VEC_LAST(&search->candidates), function);
    }
}

/* ---- The selection ---- */

static void gather(struct search *search)
{
    struct trace_selection *selection = search->selection;
    VEC_FOREACH (candidate, &search->candidates)
        if (candidate->chosen.name)
            VEC_PUSH(&selection->functions, candidate->chosen);
    VEC_FOREACH (match, &search->matches) {
        const struct chosen_function *chosen = &search->candidates.items[match->candidate].chosen;
        struct glob_result *result = &selection->results[match->glob];
        result->has_match = true;
        result->has_traced |= !chosen->refusal;
        if (chosen->refusal && !result->refusal) {
            result->first_refused = chosen->name;
            result->refusal = chosen->refusal;
        }
    }
}

static struct error *select_functions(struct search *search, bool is_thorough)
{
    struct elf_file *file = search->files.loaded;
    bool any_applies = false;
    for (size_t i = 0; i < search->request->glob_count; i++)
        any_applies |= search->applies[i] = trace_glob_applies(&search->request->globs[i], file);
    if (!any_applies && !search->is_system)
        return NULL;
    search->files.debug = find_debug_file(search->request, file);
    search->selection->is_stripped = !search->files.debug && !elf_file_find(file, ".symtab");
    add_symbols(&search->all, &search->files);
    VEC_FOREACH (symbol, &search->all.symbols)
        match_symbol(search, symbol);
    VEC_FOREACH (symbol, &search->all.symbols)
        judge_alias(search, symbol);
    if (search->candidates.count)
        TRY(plan_patches(search));
    search->selection->knows_inlining = search->is_system;
    if ((search->candidates.count || is_thorough) && !search->is_system && !search->selection->is_too_large)
        find_inlined(search);
    if (!elf_file_is_intact(file) || !elf_file_is_intact(search->files.debug))
        return error_new(STATUS_FAILED, "%s changed while it was read", file->path);
    gather(search);
    return NULL;
}

struct error *trace_selection_create(const struct trace_request *request, struct elf_file *file, bool is_thorough,
                                     struct trace_selection **out)
{
    CLEANUP(trace_selection_destroy) struct trace_selection *selection = xcalloc(1, sizeof *selection);
    selection->path = xstrdup(file->path);
    selection->results = xcalloc(request->glob_count, sizeof *selection->results);
    CLEANUP(free) bool *applies = xcalloc(request->glob_count, sizeof *applies);
    struct search search = {request, selection, {file}, module_is_system_runtime(file), applies};
    struct error *error = select_functions(&search, is_thorough);
    symtab_deinit(&search.all);
    vec_deinit(&search.candidates);
    vec_deinit(&search.matches);
    map_deinit(&search.candidate_at);
    interner_deinit(&search.inlined);
    vec_deinit(&search.inlined_functions);
    elf_file_close(search.files.debug);
    elf_file_close(search.files.shared);
    TRY(error);
    *out = TAKE(selection);
    return NULL;
}

void trace_selection_destroy(struct trace_selection *selection)
{
    if (!selection)
        return;
    free(selection->path);
    free(selection->results);
    vec_deinit(&selection->functions);
    vec_deinit(&selection->patches);
    interner_deinit(&selection->strings);
    free(selection);
}

void module_list_function_names(const struct trace_request *request, struct elf_file *file, struct interner *names)
{
    struct module_files files = {file, find_debug_file(request, file)};
    struct symtab symtab = {0};
    add_symbols(&symtab, &files);
    VEC_FOREACH (symbol, &symtab.symbols) {
        CLEANUP(free) char *plain = name_without_suffix(symbol->name);
        CLEANUP(free) char *name = name_bare(plain);
        intern(names, name);
    }
    symtab_deinit(&symtab);
    elf_file_close(files.debug);
}

void module_list_imports(struct elf_file *file, struct interner *names)
{
    struct bytes symbols = elf_file_section(file, ".dynsym"), strings = elf_file_section(file, ".dynstr");
    Elf64_Sym symbol;
    for (size_t at = 0; bytes_copy(symbols, at, &symbol, sizeof symbol); at += sizeof symbol) {
        const char *name = bytes_string(strings, symbol.st_name);
        if (name && symbol.st_shndx == SHN_UNDEF)
            intern(names, name);
    }
}
