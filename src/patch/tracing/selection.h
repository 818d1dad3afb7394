/* Finds the functions of one module that the globs of --trace-function match, and plans a patch for each that can have
 * one. */
#pragma once

#include "patch/tracing/globs.h"
#include "region/trace_plans.h"
#include "symbols/debug_search.h"

struct trace_request {
    const struct trace_glob *globs;
    size_t glob_count;
    struct debug_search *search;
    struct cache *cache;                 /* may be NULL */
    const struct interner *runtime_uses; /* the functions that Sonde's runtime imports */
};

/* A function that a glob matched. */
struct chosen_function {
    const char *name;
    const char *symbol; /* NULL if it was inlined at every call */
    uint64_t address;
    const char *refusal;  /* NULL, or why it is not traced */
    const char *namesake; /* NULL, or a different function that has the same code */
    bool is_inlined;      /* somewhere */
};

struct trace_selection {
    char *path;
    VEC(struct chosen_function) functions;
    VEC(struct region_traced) patches;
    bool knows_inlining; /* The module has the debug information to tell. */
    bool is_too_large;   /* More than REGION_MOST_TRACED functions matched, so all of them are refused. */
    bool is_stripped;
    struct glob_result {
        bool has_match, has_traced;
        const char *first_refused, *refusal;
    } * results; /* for each glob */
    struct interner strings;
};

/* With `is_thorough`, the debug information is searched for inlined functions even if no symbol matches. */
struct error *trace_selection_create(const struct trace_request *request, struct elf_file *file, bool is_thorough,
                                     struct trace_selection **out);
void trace_selection_destroy(struct trace_selection *selection); /* accepts NULL */
DEFINE_CLEANUP(trace_selection_destroy, struct trace_selection *)

/* Adds the demangled name of each function that has a symbol. */
void module_list_function_names(const struct trace_request *request, struct elf_file *file, struct interner *names);

/* Adds the name of each function or variable that the module takes from others. */
void module_list_imports(struct elf_file *file, struct interner *names);
