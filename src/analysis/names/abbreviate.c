#include "analysis/names/abbreviate.h"

#include <ctype.h>

#include "base/text.h"
#include "base/utf8.h"
#include "base/vec.h"

enum {
    LONGEST_KEPT_HALF = 13, /* of a word, on either side of a difference */
    MOST_ROUNDS = 6,
    LEAST_HEAD = 6,
};

enum fate {
    KEPT,
    DROPPED,
    TELLING, /* it tells the name from another, and is never dropped */
};

/* A name with the fate of each of its bytes. */
struct draft {
    const char *name;
    size_t length;
    unsigned char *fates;
};

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

static void drop(struct draft *draft, size_t start, size_t end)
{
    for (size_t at = start; at < end; at++)
        draft->fates[at] = draft->fates[at] == TELLING ? TELLING : DROPPED;
}

static char *render(const struct draft *draft)
{
    struct buffer text = {0};
    for (size_t at = 0; at < draft->length; at++)
        if (draft->fates[at] != DROPPED)
            buffer_putc(&text, draft->name[at]);
        else if (!at || draft->fates[at - 1] != DROPPED)
            buffer_puts(&text, UTF8_ELLIPSIS);
    return buffer_take(&text);
}

static size_t width_of(const struct draft *draft)
{
    CLEANUP(free) char *text = render(draft);
    return utf8_width(text);
}

/* Gives the position of the bracket that closes the one at `open`, or the name's length if none does. */
static size_t closing_bracket(const struct draft *draft, size_t open)
{
    const char *name = draft->name;
    int close = name[open] == '<' ? '>' : name[open] == '(' ? ')' : '}';
    size_t at = open;
    for (size_t depth = 0; at < draft->length; at++) {
        depth += name[at] == name[open];
        if (name[at] == close && name[at - 1] != '-' && --depth == 0)
            break;
    }
    return at;
}

/* The bracket in operator< or operator() opens nothing. */
static bool opens_list(const struct draft *draft, size_t at)
{
    size_t length = strlen("operator"), start = at - (at && draft->name[at - 1] == '<' && draft->name[at] == '<');
    return strchr("<({", draft->name[at]) &&
           !(start >= length && text_starts_with(draft->name + start - length, "operator"));
}

/* A bracket that follows no name belongs to Rust's <Type as Trait>::method, or to (anonymous namespace). */
static bool follows_name(const struct draft *draft, size_t at)
{
    return at && !strchr("<:&", draft->name[at - 1]) && !text_starts_with(draft->name + at, "(anonymous");
}

static void drop_lists(struct draft *draft, char bracket)
{
    for (size_t at = 0; at < draft->length; at++) {
        if (draft->name[at] != bracket || !opens_list(draft, at) || !follows_name(draft, at))
            continue;
        size_t close = closing_bracket(draft, at);
        if (close == draft->length)
            return;
        if (close - at > strlen("<T"))
            drop(draft, at + 1, close);
        at = close;
    }
}

/* Leaves only the last word of each path that is inside brackets. */
static void drop_inner_paths(struct draft *draft)
{
    for (size_t at = 0, close = 0, path = 0; at < draft->length; at++) {
        if (at >= close && opens_list(draft, at))
            close = closing_bracket(draft, at);
        if (at < close && text_starts_with(draft->name + at, "::"))
            drop(draft, path, ++at + 1);
        else if (!is_word_character(draft->name[at]))
            path = at + 1;
    }
}

/* The type in Rust's <Type as Trait>::method says more than the trait. */
static void drop_trait(struct draft *draft)
{
    size_t close = *draft->name == '<' ? closing_bracket(draft, 0) : 0;
    for (size_t at = 1; at < close && close < draft->length; at++)
        if (opens_list(draft, at))
            at = closing_bracket(draft, at);
        else if (text_starts_with(draft->name + at, " as "))
            drop(draft, at, close);
}

/* Gives the position after the next "::" that is outside brackets, or 0. */
static size_t next_scope(const struct draft *draft, size_t at)
{
    for (; at < draft->length; at++)
        if (opens_list(draft, at))
            at = closing_bracket(draft, at);
        else if (at && text_starts_with(draft->name + at, "::"))
            return at + 2;
    return 0;
}

/* The name of a closure or a lambda says little without the function that it is written in. */
static bool is_nameless(const char *rest)
{
    return *rest == '{' || *rest == '$' || text_starts_with(rest, "operator()");
}

/* Gives where the part of the name begins that is left. */
static size_t drop_until_it_fits(struct draft *draft, size_t width)
{
    if (width_of(draft) > width)
        drop_lists(draft, '<');
    if (width_of(draft) > width)
        drop_inner_paths(draft);
    if (width_of(draft) > width)
        drop_lists(draft, '(');
    if (width_of(draft) > width)
        drop_trait(draft);
    size_t start = 0;
    for (size_t next; width_of(draft) > width && (next = next_scope(draft, start)); start = next) {
        const char *call = strstr(draft->name + next, "::operator()");
        if (is_nameless(draft->name + next)) {
            if (call)
                drop(draft, (size_t)(call - draft->name), draft->length);
            break;
        }
        drop(draft, start, next);
    }
    size_t list = start + strcspn(draft->name + start, "<(");
    if (list < draft->length && draft->fates[list + 1] == DROPPED && !next_scope(draft, start) &&
        width_of(draft) > width)
        drop(draft, list, draft->length);
    return start;
}

char *abbreviate_name(const char *name, size_t width)
{
    if (strlen(name) <= width)
        return xstrdup(name);
    CLEANUP(free) unsigned char *fates = xcalloc(strlen(name) + 1, 1);
    struct draft draft = {name, strlen(name), fates};
    drop_until_it_fits(&draft, width);
    return render(&draft);
}

/* ---- Several names ---- */

struct entry {
    struct shown_name *shown;
    struct draft draft;
    bool is_stale;
};

static size_t character_start(const struct draft *draft, size_t at)
{
    while (at && (draft->name[at] & 0xc0) == 0x80)
        at--;
    return at;
}

/* What is left of a name with telling words loses its end, since a cut at a fixed place might take those words. */
static void shorten_entry(struct entry *entry)
{
    struct draft *draft = &entry->draft;
    size_t width = entry->shown->width;
    for (size_t at = 0; at < draft->length; at++)
        draft->fates[at] = draft->fates[at] == TELLING ? TELLING : KEPT;
    size_t start = drop_until_it_fits(draft, width);
    bool is_marked = memchr(draft->fates, TELLING, draft->length) != NULL;
    for (size_t end = draft->length; is_marked && end > start + LEAST_HEAD;) {
        end = character_start(draft, end - 1);
        if (draft->fates[end] != KEPT)
            continue;
        if (width_of(draft) <= width)
            break;
        drop(draft, end, draft->length);
    }
    CLEANUP(free) char *text = render(draft);
    struct buffer fitted = {0};
    utf8_shorten(&fitted, text, width, SHORTEN_MIDDLE);
    free(entry->shown->text);
    entry->shown->text = buffer_take(&fitted);
    entry->is_stale = false;
}

/* Marks the word that has this position. At a space that is the next word, and otherwise it may be one character. */
static void mark_telling(struct entry *entry, size_t position)
{
    struct draft *draft = &entry->draft;
    position = MIN(position, draft->length);
    size_t start = position, end = start + (draft->name[start] == ' ');
    while (start && position - start < LONGEST_KEPT_HALF && is_word_character(draft->name[start - 1]))
        start--;
    for (end += end < draft->length; end < draft->length && end - position < LONGEST_KEPT_HALF;)
        if (is_word_character(draft->name[end - 1]) && is_word_character(draft->name[end]))
            end++;
        else
            break;
    while ((draft->name[end] & 0xc0) == 0x80)
        end++;
    start = character_start(draft, start);
    memset(draft->fates + start, TELLING, end - start);
    entry->is_stale = true;
}

static size_t common_length(const char *a, const char *b)
{
    size_t length = 0;
    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

static int by_text_and_name(const void *left, const void *right)
{
    const struct shown_name *a = ((const struct entry *)left)->shown, *b = ((const struct entry *)right)->shown;
    return strcmp(a->text, b->text) ?: strcmp(a->name, b->name);
}

/* Gives where a name parts from the one most like it in its group, which is sorted and has at least two names. */
static size_t last_difference(const struct entry *group, size_t count, size_t index)
{
    const char *name = group[index].draft.name;
    size_t before = index, after = index;
    while (before && text_equal(group[before].draft.name, name))
        before--;
    while (after + 1 < count && text_equal(group[after].draft.name, name))
        after++;
    size_t low = text_equal(group[before].draft.name, name) ? 0 : common_length(group[before].draft.name, name);
    size_t high = text_equal(group[after].draft.name, name) ? 0 : common_length(group[after].draft.name, name);
    return MAX(low, high);
}

/* This marks a word in each of the names that look the same, and returns false if there are none. One word often does,
 * if it is the one that sets a name apart from its closest relative. Later rounds take the first place at which a group
 * differs, which always splits it. */
static bool mark_differences(struct entry *entries, size_t count, bool is_first_round)
{
    bool any = false;
    qsort(entries, count, sizeof *entries, by_text_and_name);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && text_equal(entries[last + 1].shown->text, entries[first].shown->text))
            last++;
        const char *low = entries[first].draft.name, *high = entries[last].draft.name;
        size_t position = common_length(low, high);
        for (size_t i = first; i <= last && !text_equal(low, high); i++) {
            if (is_first_round && (i == first || !text_equal(entries[i].draft.name, entries[i - 1].draft.name)))
                position = last_difference(entries + first, last - first + 1, i - first);
            mark_telling(&entries[i], position);
            any = true;
        }
    }
    return any;
}

void abbreviate_names(struct shown_name *names, size_t count)
{
    CLEANUP(free) struct entry *entries = xcalloc(count + 1, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(names[i].name);
        names[i].text = NULL;
        entries[i] = (struct entry){&names[i], {names[i].name, length, xcalloc(length + 1, 1)}, true};
    }
    for (int round = 0; round < MOST_ROUNDS && (!round || mark_differences(entries, count, round == 1)); round++)
        for (size_t i = 0; i < count; i++)
            if (entries[i].is_stale)
                shorten_entry(&entries[i]);
    for (size_t i = 0; i < count; i++)
        free(entries[i].draft.fates);
}

bool abbreviation_fits(const char *text, const char *name)
{
    const char *gap = strstr(text, UTF8_ELLIPSIS);
    if (!gap)
        return text_equal(text, name);
    if (strncmp(text, name, (size_t)(gap - text)) != 0)
        return false;
    name += gap - text;
    for (text = gap + strlen(UTF8_ELLIPSIS); (gap = strstr(text, UTF8_ELLIPSIS)); text = gap + strlen(UTF8_ELLIPSIS)) {
        name = memmem(name, strlen(name), text, (size_t)(gap - text));
        if (!name)
            return false;
        name += gap - text;
    }
    return text_ends_with(name, text);
}
