#include "base/rust_name.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/macros.h"
#include "base/text.h"

enum {
    DEEPEST_TYPE = 64
};

struct span {
    const char *start, *end;
};

struct speller {
    struct buffer out;
    bool keeps_arguments;
    bool is_provided; /* the function is the default that a trait gives for a method */
    int depth;        /* of the angle brackets that are open in `out` */
    int recursion;
};

static bool span_starts_with(struct span span, const char *prefix)
{
    return (size_t)(span.end - span.start) >= strlen(prefix) && text_starts_with(span.start, prefix);
}

/* The first `word` that lies outside all angle brackets, or NULL. An arrow is "->", or ".>" in a legacy symbol. */
static const char *find_outside_brackets(struct span span, const char *word)
{
    int depth = 0;
    for (const char *at = span.start; at < span.end; at++) {
        if (*at == '>' && at > span.start && (at[-1] == '-' || at[-1] == '.'))
            continue;
        if (depth == 0 && *at == *word && span_starts_with((struct span){at, span.end}, word))
            return at;
        depth += (*at == '<') - (*at == '>');
    }
    return NULL;
}

static bool output_ends_with(const struct speller *speller, const char *suffix)
{
    size_t length = strlen(suffix);
    return speller->out.length >= length && text_equal(speller->out.data + speller->out.length - length, suffix);
}

static void drop_separator(struct speller *speller)
{
    if (output_ends_with(speller, "::"))
        buffer_truncate(&speller->out, speller->out.length - 2);
}

static void spell(struct speller *speller, struct span text);

static void spell_in_brackets(struct speller *speller, struct span first, const struct span *trait)
{
    buffer_putc(&speller->out, '<');
    speller->depth++;
    spell(speller, first);
    if (trait) {
        buffer_puts(&speller->out, " as ");
        spell(speller, *trait);
    }
    speller->depth--;
    buffer_putc(&speller->out, '>');
}

/* Spells the type of a method that belongs to no trait. Only the standard library has such methods on slices and
 * pointers, and it calls their element T. */
static void spell_own_type(struct speller *speller, struct span type)
{
    if (span_starts_with(type, "[") && !find_outside_brackets(type, ";"))
        buffer_puts(&speller->out, "<[T]>");
    else if (span_starts_with(type, "*"))
        buffer_puts(&speller->out, span_starts_with(type, "*mut") ? "<*mut T>" : "<*const T>");
    else if (span_starts_with(type, "dyn ") || strchr("[(&", *type.start))
        spell_in_brackets(speller, type, NULL);
    else
        spell(speller, type);
}

/* `inside` is "Type", "Type as Trait", or in a legacy symbol "impl Type" or "impl Trait for Type". */
static void spell_owner(struct speller *speller, struct span inside)
{
    bool is_impl = span_starts_with(inside, "impl ");
    const char *word = is_impl ? " for " : " as ";
    inside.start += is_impl ? strlen("impl ") : 0;
    const char *middle = find_outside_brackets(inside, word);
    if (!middle) {
        spell_own_type(speller, inside);
        return;
    }
    struct span left = {inside.start, middle}, right = {middle + strlen(word), inside.end};
    if (speller->is_provided && speller->depth == 0)
        spell(speller, right);
    else
        spell_in_brackets(speller, is_impl ? right : left, is_impl ? &left : &right);
}

/* Both manglings give the argument of drop_in_place, which would say nothing without it. A function's own arguments
 * follow "::", and only v0 has them. */
static void spell_arguments(struct speller *speller, struct span arguments)
{
    bool are_the_functions = output_ends_with(speller, "::");
    drop_separator(speller);
    bool kept_before = speller->keeps_arguments;
    if (output_ends_with(speller, "core::ptr::drop_in_place") || (kept_before && !are_the_functions)) {
        speller->keeps_arguments = true;
        spell_in_brackets(speller, arguments, NULL);
        speller->keeps_arguments = kept_before;
    }
}

/* Spells what v0 numbers, such as "{shim:vtable#0}", as a legacy symbol does. The closures that a function lies in
 * keep their numbers. Returns the length of the text that was taken, or 0. */
static size_t spell_numbered(struct speller *speller, struct span text)
{
    static const char *const spellings[][2] = {
        {"{closure#", "{{closure}}"},
        {"{constant#", "{{constant}}"},
        {"{shim:vtable#", "{{vtable.shim}}"},
        {"{shim:reify#", "{{reify.shim}}"},
    };
    const char *close = memchr(text.start, '}', (size_t)(text.end - text.start));
    for (size_t i = speller->depth ? 0 : 1; close && i < COUNT_OF(spellings); i++) {
        if (span_starts_with(text, spellings[i][0])) {
            if (span_starts_with(text, "{shim"))
                drop_separator(speller);
            buffer_puts(&speller->out, spellings[i][1]);
            return (size_t)(close + 1 - text.start);
        }
    }
    return 0;
}

static bool follows_a_name(struct span text, const char *at)
{
    return at > text.start && (isalnum((unsigned char)at[-1]) || at[-1] & 0x80 || strchr("_:}", at[-1]));
}

static void spell(struct speller *speller, struct span text)
{
    size_t path_start = speller->out.length;
    speller->recursion++;
    for (const char *at = text.start; at < text.end; at++) {
        const char *close = *at == '<' ? find_outside_brackets((struct span){at + 1, text.end}, ">") : NULL;
        size_t taken = *at == '{' ? spell_numbered(speller, (struct span){at, text.end}) : 0;
        if (close && speller->recursion < DEEPEST_TYPE) {
            struct span inside = {at + 1, close};
            bool is_impl = span_starts_with(inside, "impl ");
            if (is_impl) /* the module that the impl is written in is no part of the name */
                buffer_truncate(&speller->out, path_start);
            if (is_impl || !follows_a_name(text, at))
                spell_owner(speller, inside);
            else
                spell_arguments(speller, inside);
            at = close;
        } else if (taken) {
            at += taken - 1;
        } else if (*at != ' ' || at == text.start || (at[-1] != ',' && at[-1] != '+' && at[1] != '+')) {
            buffer_putc(&speller->out, *at);
        }
    }
    speller->recursion--;
}

/* A v0 symbol wraps the root of its path in "I" for type arguments, and in "N" and a letter for each name. The root of
 * a trait's own method is "Y". */
static bool is_provided_by_trait(const char *symbol)
{
    if (!symbol || !text_starts_with(symbol, "_R"))
        return false;
    const char *at = symbol + 2;
    while (*at == 'I' || (*at == 'N' && at[1]))
        at += *at == 'I' ? 1 : 2;
    return *at == 'Y';
}

static char *respell(const char *demangled, const char *symbol, bool keeps_arguments)
{
    struct speller speller = {.keeps_arguments = keeps_arguments, .is_provided = is_provided_by_trait(symbol)};
    spell(&speller, (struct span){demangled, demangled + strlen(demangled)});
    return buffer_take(&speller.out);
}

char *rust_name(const char *demangled, const char *symbol)
{
    return respell(demangled, symbol, false);
}

char *rust_name_with_arguments(const char *demangled, const char *symbol)
{
    return respell(demangled, symbol, true);
}
