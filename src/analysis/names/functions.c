#include "analysis/names/functions.h"

#include "analysis/names/run_names.h"
#include "analysis/recording_index.h"
#include "base/demangle.h"
#include "base/rust_name.h"

/* What is known of one string, as a name of functions. */
struct namesakes {
    uint32_t first;        /* the first function that was stored with this name */
    uint32_t first_called; /* the first function whose `name` this is */
    bool is_indexed;       /* a second function came, so all of them are in the maps */
    bool is_ambiguous;     /* two of them have different signatures */
    const char *signature; /* the first that one of them had */
};

bool functions_are_merged(const struct recording *recording)
{
    return recording->reader && reader_format(recording->reader) == 1;
}

char *linkage_signature(const char *linkage)
{
    enum mangling mangling = mangling_of(linkage);
    if (mangling == MANGLING_NONE)
        return linkage ? xstrdup(linkage) : NULL;
    CLEANUP(free) char *text = demangle_signature(linkage);
    return text && mangling_is_rust(mangling) ? rust_name_with_arguments(text, linkage) : TAKE(text);
}

static struct interner *strings_of(struct recording *recording)
{
    return &recording->index->outline.strings;
}

static struct namesakes *namesakes_of(struct function_index *index, uint32_t name)
{
    if (name >= index->by_name.count)
        VEC_RESIZE(&index->by_name, name + 1);
    return &index->by_name.items[name];
}

static uint32_t number_pair(struct map *numbers, uint32_t first, uint32_t second)
{
    uint64_t *number = map_slot(numbers, map_pair(first, second), NULL);
    if (!*number)
        *number = numbers->count;
    return (uint32_t)*number;
}

/* How a function is found among its namesakes. */
struct identity {
    const char *signature; /* interned; NULL if it has none */
    bool is_known_by_signature;
    uint64_t signature_key, line_key;
};

/* A v0 signature has the type arguments of one instance, so it does not identify the generic function. A symbol that
 * gives no signature stands in for it. */
static struct identity identify(struct recording *recording, const struct function *function, uint32_t name)
{
    struct function_index *index = &recording->index->functions;
    uint32_t group = number_pair(&index->groups, name, number_pair(&index->places, function->module, function->file));
    bool is_merged = functions_are_merged(recording);
    struct identity identity = {.line_key = map_pair(group, is_merged ? 0 : function->line)};
    if (is_merged || !function->linkage)
        return identity;
    CLEANUP(free) char *signature = linkage_signature(function->linkage);
    uint32_t id = intern(strings_of(recording), signature ? signature : function->linkage);
    identity.signature = signature ? interner_text(strings_of(recording), id) : NULL;
    identity.is_known_by_signature = mangling_of(function->linkage) != MANGLING_RUST_V0;
    identity.signature_key = map_pair(group, id);
    return identity;
}

/* Signatures can be compared only if they were made in the same way. */
static uint32_t find_known(const struct recording *recording, const struct function *function,
                           const struct identity *identity)
{
    const struct function_index *index = &recording->index->functions;
    uint64_t id = 0;
    if (identity->is_known_by_signature && map_get(&index->by_signature, identity->signature_key, &id))
        return (uint32_t)id;
    if (!map_get(&index->by_line, identity->line_key, &id))
        return 0;
    const char *other = recording->functions[id].linkage;
    bool is_overload = identity->is_known_by_signature && other && mangling_of(other) == mangling_of(function->linkage);
    return is_overload ? 0 : (uint32_t)id;
}

static void enter(struct function_index *index, uint32_t id, uint32_t name, const struct identity *identity)
{
    if (identity->is_known_by_signature)
        map_put(&index->by_signature, identity->signature_key, id);
    if (!map_find(&index->by_line, identity->line_key))
        map_put(&index->by_line, identity->line_key, id);
    index->signatures.items[id] = identity->signature;
    struct namesakes *namesakes = namesakes_of(index, name);
    if (!namesakes->signature)
        namesakes->signature = identity->signature;
    if (identity->signature && identity->signature != namesakes->signature && !namesakes->is_ambiguous) {
        namesakes->is_ambiguous = true;
        index->named_count = 0;
    }
}

/* A function that stands for several instances has neither the symbol nor the signature of one of them. */
static void merge(struct recording *recording, uint32_t id, const struct function *function,
                  const struct identity *identity)
{
    struct function_index *index = &recording->index->functions;
    struct function *known = &recording->functions[id];
    if (identity->is_known_by_signature)
        map_put(&index->by_signature, identity->signature_key, id);
    if (known->linkage == function->linkage)
        return;
    if (functions_are_merged(recording)) {
        known->linkage = NULL;
    } else if (mangling_of(known->linkage) == MANGLING_RUST_V0 && index->signatures.items[id] != identity->signature) {
        known->linkage = NULL;
        index->signatures.items[id] = NULL;
        index->named_count = 0;
    }
}

static uint32_t append(struct recording *recording, struct function function)
{
    uint32_t id = RECORDING_APPEND(recording, functions, function_count, function);
    VEC_RESIZE(&recording->index->functions.signatures, recording->function_count);
    return id;
}

/* Most names have one function, and that is neither demangled nor entered in the maps until a namesake comes. */
static uint32_t find_or_append(struct recording *recording, struct function function, uint32_t name)
{
    struct function_index *index = &recording->index->functions;
    struct namesakes *namesakes = namesakes_of(index, name);
    if (!namesakes->first)
        return namesakes->first = append(recording, function);
    if (!namesakes->is_indexed) {
        namesakes->is_indexed = true;
        struct identity first = identify(recording, &recording->functions[namesakes->first], name);
        enter(index, namesakes->first, name, &first);
    }
    struct identity identity = identify(recording, &function, name);
    uint32_t id = find_known(recording, &function, &identity);
    if (id) {
        merge(recording, id, &function, &identity);
    } else {
        id = append(recording, function);
        enter(index, id, name, &identity);
    }
    return id;
}

uint32_t functions_add(struct recording *recording, struct function function)
{
    uint32_t name = intern(strings_of(recording), function.name);
    function.name = function.short_name = interner_text(strings_of(recording), name);
    uint32_t id = find_or_append(recording, function, name);
    if (function.linkage)
        VEC_PUSH(&recording->index->functions.symbols, (struct function_symbol){id, function.linkage});
    return id;
}

void functions_assign_names(struct recording *recording)
{
    struct function_index *index = &recording->index->functions;
    if (!index->named_count) {
        VEC_FOREACH (namesakes, &index->by_name)
            namesakes->first_called = 0;
    }
    for (uint32_t id = MAX(index->named_count, 1); id < recording->function_count; id++) {
        struct function *function = &recording->functions[id];
        uint32_t name = intern(strings_of(recording), function->short_name);
        if (namesakes_of(index, name)->is_ambiguous && index->signatures.items[id])
            name = intern(strings_of(recording), index->signatures.items[id]);
        CLEANUP(free) char *as_run = recording->index->uses_run_names ? function_run_name(recording, function) : NULL;
        if (as_run)
            name = intern(strings_of(recording), as_run);
        struct namesakes *namesakes = namesakes_of(index, name);
        if (!namesakes->first_called)
            namesakes->first_called = id;
        function->name = interner_text(strings_of(recording), name);
        function->name_id = namesakes->first_called;
    }
    index->named_count = recording->function_count;
}

void function_index_deinit(struct function_index *index)
{
    vec_deinit(&index->symbols);
    vec_deinit(&index->by_name);
    vec_deinit(&index->signatures);
    map_deinit(&index->places);
    map_deinit(&index->groups);
    map_deinit(&index->by_signature);
    map_deinit(&index->by_line);
}
