/* Lays the costs of lines out beside the source. */
#include "annotate/annotator.h"

enum {
    CONTEXT = 3,
    LONGEST_GAP = 30, /* A longer stretch without cost is cut down to its context. */
};

/* The function's own file comes first, and what has no file comes last. Under a line, the heaviest inlined one leads.
 */
static int compare_costs(const void *a, const void *b, void *context)
{
    const struct place_cost *first = a, *second = b;
    uint32_t own = *(const uint32_t *)context;
    return COMPARE(!first->file, !second->file) ?: COMPARE(first->file != own, second->file != own) ?: COMPARE(first->file, second->file)
           ?: COMPARE(first->line, second->line) ?: COMPARE(!!first->inlined, !!second->inlined)
           ?: COMPARE(magnitude(second->total.value), magnitude(first->total.value)) ?: COMPARE(first->inlined, second->inlined);
}

/* Adds the lines that lie between these two, neither included. */
static void add_between(struct annotator *annotator, const char *path, const struct source_text *source, uint32_t after,
                        uint32_t before)
{
    uint32_t end = source ? (uint32_t)MIN(before, source->lines.count + 1) : 0;
    for (uint32_t line = after + 1; line > after && line < end; line++) {
        if (!annotator->request.has_whole_files && end - after > LONGEST_GAP && line == after + CONTEXT + 1) {
            annotator_add(annotator, (struct annotation_row){ANNOTATION_GAP});
            line = end - CONTEXT;
        }
        annotator_add(annotator, (struct annotation_row){ANNOTATION_LINE, .file = path, .line = line});
    }
}

/* The recording does not know where a function ends. It is taken to be at the next closing brace that is indented no
 * deeper than its first line. */
static uint32_t find_end(const struct source_text *source, uint32_t first, uint32_t last_with_cost)
{
    size_t indent = source && first && first <= source->lines.count ? strspn(source->lines.items[first - 1], " \t") : 0;
    for (uint32_t line = last_with_cost; source && first && line && line <= source->lines.count; line++) {
        const char *text = source->lines.items[line - 1];
        size_t blanks = strspn(text, " \t");
        if (blanks <= indent && (text[blanks] == '}' || (line == first && strchr(text, '}'))))
            return line;
    }
    return last_with_cost + CONTEXT;
}

static void add_cost(struct annotator *annotator, const char *path, const struct place_cost *cost)
{
    const struct recording *recording = annotator->recording;
    struct annotation_row row = {ANNOTATION_LINE, .file = path, .line = cost->line, .self = cost->self,
                                 .total = cost->total};
    if (cost->inlined) {
        const struct source_line *inlined = &recording->source_lines[cost->inlined];
        row.kind = ANNOTATION_INLINED;
        row.function = recording->functions[inlined->function].name;
        row.file = inlined->file ? recording->files[inlined->file] : NULL;
        row.line = inlined->line;
    } else if (!cost->line) {
        row.text = "(code that has no line)";
    }
    annotator_add(annotator, row);
}

/* Adds the costs of one file, from the index `at`, and returns the index after them. */
static size_t add_file(struct annotator *annotator, uint32_t file, size_t at)
{
    const struct function *function = &annotator->recording->functions[annotator->request.function];
    const char *path = file ? annotator->recording->files[file] : NULL;
    const struct source_text *source = path ? annotator_own_source(annotator, path) : NULL;
    bool is_whole = annotator->request.has_whole_files;
    uint32_t first = function->file == file ? function->line : 0, shown = 0;
    if (path)
        annotator_add(annotator, (struct annotation_row){ANNOTATION_TITLE, path, .file = path});
    for (; at < annotator->costs.count && annotator->costs.items[at].file == file; at++) {
        const struct place_cost *cost = &annotator->costs.items[at];
        uint32_t start = first && first <= cost->line ? first - 1 : cost->line - MIN(cost->line, CONTEXT + 1);
        add_between(annotator, path, source, shown || is_whole ? shown : start, cost->line);
        add_cost(annotator, path, cost);
        shown = cost->line;
    }
    if (shown || is_whole)
        add_between(annotator, path, source, shown, is_whole ? UINT32_MAX : find_end(source, first, shown) + 1);
    return at;
}

void annotate_lines(struct annotator *annotator)
{
    uint32_t own = annotator->request.file ?: annotator->recording->functions[annotator->request.function].file;
    if (annotator->costs.count)
        qsort_r(annotator->costs.items, annotator->costs.count, sizeof *annotator->costs.items, compare_costs, &own);
    else if (own && annotator->request.has_whole_files)
        add_file(annotator, own, 0);
    for (size_t at = 0; at < annotator->costs.count;)
        at = add_file(annotator, annotator->costs.items[at].file, at);
}
