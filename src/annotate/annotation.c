#include "annotate/annotator.h"

#include <inttypes.h>
#include <stdarg.h>

#include "analysis/names/abbreviate.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

enum {
    TAB_STOP = 4,
    INLINED_NAME_WIDTH = 40,
};

/* ---- Costs ---- */

struct tallying {
    struct annotator *annotator;
    struct map places;
    uint32_t stack;
    struct estimate weight;
};

static void charge(struct tallying *tallying, struct place_cost place, bool is_self)
{
    uint64_t key = hash_combine(hash_combine(map_pair(place.file, place.line), map_pair(place.inlined, place.module)),
                                place.address);
    uint64_t *index = map_slot(&tallying->places, key, NULL);
    if (!*index) {
        VEC_PUSH(&tallying->annotator->costs, place);
        *index = tallying->annotator->costs.count;
    }
    struct place_cost *cost = &tallying->annotator->costs.items[*index - 1];
    if (cost->latest_stack == tallying->stack)
        return;
    cost->latest_stack = tallying->stack;
    estimate_add(&cost->total, tallying->weight);
    if (is_self)
        estimate_add(&cost->self, tallying->weight);
}

/* `innermost` is the frame of the deepest function that was inlined at the same address, or `frame` itself. */
static void charge_frame(struct tallying *tallying, const struct frame *frame, const struct frame *innermost,
                         bool is_at_leaf)
{
    const struct annotation_request *request = &tallying->annotator->request;
    if (request->has_instructions) {
        charge(tallying,
               (struct place_cost){.module = frame->module, .address = frame->address, .is_hosted = frame->is_inlined},
               is_at_leaf);
        return;
    }
    struct place_cost place = {frame->file, frame->line};
    charge(tallying, place, is_at_leaf && innermost == frame);
    place.inlined = innermost->source_line;
    if (innermost->function != frame->function && request->function)
        charge(tallying, place, is_at_leaf);
}

static void charge_stack(struct tallying *tallying)
{
    const struct recording *recording = tallying->annotator->recording;
    const struct annotation_request *request = &tallying->annotator->request;
    struct annotation *annotation = tallying->annotator->annotation;
    const struct frame *innermost = NULL;
    bool is_at_leaf = true, passes = false;
    for (uint32_t stack = tallying->stack; stack; stack = recording->stacks[stack].parent) {
        const struct frame *frame = stack_frame(recording, stack);
        innermost = innermost ?: frame;
        if (request->function ? frame->function == request->function : frame->file == request->file) {
            charge_frame(tallying, frame, innermost, is_at_leaf);
            passes = true;
            if (stack == tallying->stack)
                estimate_add(&annotation->self, tallying->weight);
        }
        is_at_leaf &= frame->is_inlined;
        innermost = frame->is_inlined ? innermost : NULL;
    }
    if (passes)
        estimate_add(&annotation->total, tallying->weight);
}

static void find_costs(struct annotator *annotator, const struct profile *profile)
{
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    struct tallying tallying = {annotator};
    for (tallying.stack = 1; tallying.stack < profile->recording->stack_count; tallying.stack++) {
        tallying.weight = weights[tallying.stack];
        if (tallying.weight.value)
            charge_stack(&tallying);
    }
    map_deinit(&tallying.places);
}

/* ---- Rows ---- */

void annotator_warn(struct annotator *annotator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    CLEANUP(free) char *warning = xvformat(format, arguments);
    va_end(arguments);
    intern(&annotator->annotation->warnings, warning);
}

static const char *keep(struct annotator *annotator, const char *text)
{
    return text ? intern_text(&annotator->annotation->strings, text) : NULL;
}

static const struct source_text *source_of(struct annotator *annotator, const char *path)
{
    bool is_new = false;
    uint64_t *source = map_slot(&annotator->sources, (uintptr_t)keep(annotator, path), &is_new);
    if (is_new)
        *source = (uintptr_t)source_text_read_path(annotator->recording, path);
    const struct source_text *text = (const struct source_text *)(uintptr_t)*source;
    if (is_new && text && (text->is_newer || (annotator->built && text->modified > annotator->built)))
        annotator_warn(annotator, "%s has changed since the %s, so lines may have moved", path,
                       text->is_newer ? "recording" : "program was built");
    return text;
}

const struct source_text *annotator_own_source(struct annotator *annotator, const char *path)
{
    const struct source_text *text = source_of(annotator, path);
    if (!text)
        annotator_warn(annotator, "the source cannot be read here: %s", path);
    return text;
}

static char *expand_tabs(const char *line)
{
    struct buffer out = {0};
    for (; *line; line++) {
        if (*line == '\t')
            buffer_repeat(&out, " ", TAB_STOP - out.length % TAB_STOP);
        else
            buffer_putc(&out, *line);
    }
    return buffer_take(&out);
}

void annotator_add(struct annotator *annotator, struct annotation_row row)
{
    const struct source_text *source = !row.text && row.file && row.line ? source_of(annotator, row.file) : NULL;
    if (source && row.line <= source->lines.count)
        row.text = source->lines.items[row.line - 1];
    CLEANUP(free) char *text = expand_tabs(row.text ?: "");
    row.text = keep(annotator, text ?: "");
    row.function = keep(annotator, row.function);
    row.file = keep(annotator, row.file);
    VEC_PUSH(&annotator->annotation->rows, row);
}

char *annotation_describe(const struct annotation_row *row)
{
    if (row->kind == ANNOTATION_INSTRUCTION)
        return xformat("    %8" PRIx64 "  %s", row->address, row->text);
    if (row->kind != ANNOTATION_INLINED)
        return xstrdup(row->kind == ANNOTATION_GAP ? "…" : row->text);
    CLEANUP(free) char *name = abbreviate_name(row->function, INLINED_NAME_WIDTH);
    CLEANUP(free)
    char *place = row->file && row->line ? xformat(", %s:%u", path_basename(row->file), row->line) : xstrdup("");
    return xformat("      ↳ %s%s%s%s", name, place, *row->text ? "  " : "", row->text + strspn(row->text, " "));
}

const char *annotation_kind_name(enum annotation_kind kind)
{
    static const char *const names[] = {"line", "inlined", "instruction", "title", "gap"};
    return names[kind];
}

/* ---- The annotation ---- */

/* The recording has the lines, so they can be shown without the module. But a rebuild suggests that they have moved. */
static void check_module(struct annotator *annotator)
{
    const struct recording *recording = annotator->recording;
    uint32_t module = recording->functions[annotator->request.function].module;
    struct elf_file *file = NULL;
    CLEANUP(error_free) struct error *error = module ? recorded_module_open(recording, module, &file) : NULL;
    if (file)
        annotator->built = file->status.st_mtime;
    else if (error && !annotator->request.has_instructions && access(recording->modules[module].path, R_OK) == 0)
        annotator_warn(annotator, "%s, so its source may differ too", error->message);
    elf_file_close(file);
}

struct error *annotation_create(const struct profile *profile, struct annotation_request request,
                                struct annotation **out)
{
    CLEANUP(annotation_destroy) struct annotation *annotation = xcalloc(1, sizeof *annotation);
    struct annotator annotator = {profile->recording, request, annotation};
    find_costs(&annotator, profile);
    check_module(&annotator);
    struct error *error = NULL;
    if (request.has_instructions)
        error = annotate_instructions(&annotator);
    else
        annotate_lines(&annotator);
    struct map_entry source;
    for (size_t at = 0; map_next(&annotator.sources, &at, &source);)
        source_text_destroy((struct source_text *)(uintptr_t)source.value);
    map_deinit(&annotator.sources);
    vec_deinit(&annotator.costs);
    TRY(error);
    *out = TAKE(annotation);
    return NULL;
}

void annotation_destroy(struct annotation *annotation)
{
    if (!annotation)
        return;
    vec_deinit(&annotation->rows);
    interner_deinit(&annotation->warnings);
    interner_deinit(&annotation->strings);
    free(annotation);
}
