#include "base/demangle.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

#include "base/buffer.h"
#include "base/macros.h"
#include "base/text.h"
#include "base/utf8.h"

enum {
    LONGEST_SYMBOL = 16 << 10, /* the demangler takes some 70 bytes of stack for each character */
    MOST_PRUNED_PARTS = 256,
    CXX_OPTIONS = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
};

/* A legacy symbol ends with "17h", sixteen hexadecimal digits and "E". */
static bool ends_in_rust_hash(const char *symbol)
{
    const size_t size = strlen("17h0123456789abcdefE");
    size_t length = strlen(symbol);
    const char *hash = length > size ? symbol + length - size : "";
    return text_starts_with(hash, "17h") && text_equal(hash + 3 + strspn(hash + 3, "0123456789abcdef"), "E");
}

enum mangling mangling_of(const char *symbol)
{
    if (symbol && text_starts_with(symbol, "_R"))
        return MANGLING_RUST_V0;
    if (!symbol || !text_starts_with(symbol, "_Z"))
        return MANGLING_NONE;
    return symbol[2] == 'N' && ends_in_rust_hash(symbol) ? MANGLING_RUST_LEGACY : MANGLING_CXX;
}

/* ---- Printing within the bound ---- */

/* Either a symbol, or the tree that libiberty has parsed from one. */
struct request {
    const char *symbol;
    struct demangle_component *tree;
    int options;
};

struct output {
    struct buffer text;
    bool is_too_long;
    jmp_buf stop;
};

/* The callback has no way to ask the demangler to stop, so it jumps out. libiberty offers its callback interfaces to
 * callers that cannot use the heap, and they hold no lock. */
static void take_text(const char *text, size_t length, void *context)
{
    struct output *output = context;
    output->is_too_long = output->text.length + length > LONGEST_NAME;
    if (output->is_too_long)
        longjmp(output->stop, 1);
    buffer_append(&output->text, text, length);
}

static bool print_into(const struct request *request, struct output *output)
{
    if (setjmp(output->stop))
        return false;
    if (request->tree)
        return cplus_demangle_print_callback(request->options, request->tree, take_text, output);
    if (mangling_of(request->symbol) == MANGLING_CXX)
        return cplus_demangle_v3_callback(request->symbol, request->options, take_text, output);
    return rust_demangle_callback(request->symbol, DMGL_NO_OPTS, take_text, output);
}

static char *print(struct request request, bool *is_too_long)
{
    struct output output = {0};
    char *text = print_into(&request, &output) ? buffer_take(&output.text) : NULL;
    buffer_deinit(&output.text);
    if (is_too_long)
        *is_too_long = output.is_too_long;
    return text;
}

/* Follows the scopes of a name, and replaces each list of template arguments on the way by `ellipsis`. The parameters
 * of enclosing functions are dropped. Parts of the tree are shared, so `budget` bounds the visits. */
static struct demangle_component *prune(struct demangle_component *part, struct demangle_component *ellipsis,
                                        int *budget)
{
    if (!part || --*budget < 0)
        return part;
    switch (part->type) {
    case DEMANGLE_COMPONENT_TYPED_NAME:
    case DEMANGLE_COMPONENT_CONST_THIS:
    case DEMANGLE_COMPONENT_REFERENCE_THIS:
    case DEMANGLE_COMPONENT_RVALUE_REFERENCE_THIS:
        return prune(part->u.s_binary.left, ellipsis, budget);
    case DEMANGLE_COMPONENT_TEMPLATE:
        part->u.s_binary.left = prune(part->u.s_binary.left, ellipsis, budget);
        part->u.s_binary.right = ellipsis;
        return part;
    case DEMANGLE_COMPONENT_QUAL_NAME:
    case DEMANGLE_COMPONENT_LOCAL_NAME:
    case DEMANGLE_COMPONENT_TAGGED_NAME:
        part->u.s_binary.left = prune(part->u.s_binary.left, ellipsis, budget);
        part->u.s_binary.right = prune(part->u.s_binary.right, ellipsis, budget);
        return part;
    default:
        return part;
    }
}

static char *print_without_arguments(const char *symbol)
{
    void *memory = NULL;
    struct demangle_component ellipsis = {0};
    cplus_demangle_fill_name(&ellipsis, UTF8_ELLIPSIS, sizeof UTF8_ELLIPSIS - 1);
    int budget = MOST_PRUNED_PARTS;
    struct demangle_component *tree =
        prune(cplus_demangle_v3_components(symbol, CXX_OPTIONS, &memory), &ellipsis, &budget);
    char *text = tree ? print((struct request){.tree = tree, .options = CXX_OPTIONS}, NULL) : NULL;
    free(memory);
    return text;
}

/* ---- Tidying C++ names ---- */

/* For a parameter list that qualifies a local name, as in "f(int) const::Local::g": the "::" after it. Else NULL. */
static const char *skip_scope_parameters(const char *open)
{
    const char *end = open;
    for (int depth = 0; *end && (depth += (*end == '(') - (*end == ')')) > 0;)
        end++;
    if (!*end++)
        return NULL;
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        if (text_starts_with(end, qualifiers[i]))
            end += strlen(qualifiers[i]);
    return text_starts_with(end, "::") ? end : NULL;
}

/* Removes ABI tags. When the demangler is asked for no parameters, it still writes those of the functions that a name
 * lies in, so they are removed here unless `keep_parameters`. */
static void tidy_cxx_name(char *name, bool keep_parameters)
{
    char *out = name;
    for (const char *in = name; *in;) {
        const char *skipped = NULL;
        size_t kept = 1;
        if (*in == 'o' && text_starts_with(in, "operator()"))
            kept = strlen("operator()");
        else if (*in == '(' && text_starts_with(in, "(anonymous namespace)"))
            kept = strlen("(anonymous namespace)");
        else if (*in == '[' && text_starts_with(in, "[abi:") && strchr(in, ']'))
            skipped = strchr(in, ']') + 1;
        else if (*in == '(' && !keep_parameters && out > name && out[-1] != ' ')
            skipped = skip_scope_parameters(in);
        if (skipped)
            in = skipped;
        while (!skipped && kept--)
            *out++ = *in++;
    }
    *out = '\0';
}

static char *demangle(const char *symbol, bool with_parameters)
{
    enum mangling mangling = mangling_of(symbol);
    if (mangling == MANGLING_NONE || strlen(symbol) > LONGEST_SYMBOL)
        return NULL;
    int options = CXX_OPTIONS | (with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0);
    bool is_too_long;
    char *name = print((struct request){.symbol = symbol, .options = options}, &is_too_long);
    if (mangling != MANGLING_CXX)
        return name;
    if (is_too_long && !with_parameters)
        name = print_without_arguments(symbol);
    if (name)
        tidy_cxx_name(name, with_parameters);
    return name;
}

char *demangle_name(const char *symbol)
{
    return demangle(symbol, false);
}

char *demangle_signature(const char *symbol)
{
    /* What follows a dot names a part of the function, such as the ".resume" of a coroutine. */
    if (mangling_of(symbol) != MANGLING_CXX)
        return demangle(symbol, true);
    CLEANUP(free) char *whole = xstrndup(symbol, strcspn(symbol, "."));
    return demangle(whole, true);
}

char *demangle_in_full(const char *symbol)
{
    if (mangling_of(symbol) == MANGLING_NONE || strlen(symbol) > LONGEST_SYMBOL)
        return NULL;
    return print((struct request){.symbol = symbol, .options = CXX_OPTIONS | DMGL_PARAMS}, NULL);
}
