/* Callgrind's format, for KCachegrind and callgrind_annotate: the cost of each line, and of each call from it. */
#include <ctype.h>
#include <inttypes.h>

#include "analysis/standing_text.h"
#include "base/escape.h"
#include "base/map.h"
#include "base/vec.h"
#include "export/export.h"

/* Costs cannot be negative, so growth is two events. */
struct cost {
    uint64_t gained, lost;
};

/* A line's own cost if `callee` is 0, else that of its calls to a function. */
struct record {
    struct source_line at;
    uint32_t callee;
    struct cost cost;
};

struct callgrind {
    const struct recording *recording;
    FILE *out;
    bool is_signed;
    VEC(struct record) records;
    struct map record_of; /* by (source line, callee) */
    struct cost total;
    bool *modules_named, *files_named, *functions_named;
    struct buffer text;
};

struct node {
    uint32_t first_child, next_sibling;
    struct cost self, total;
};

static void cost_add(struct cost *sum, struct cost term)
{
    sum->gained += term.gained;
    sum->lost += term.lost;
}

static void charge(struct callgrind *file, uint32_t stack, uint32_t callee, struct cost cost)
{
    if (!stack || !(cost.gained | cost.lost))
        return;
    uint32_t line = stack_frame(file->recording, stack)->source_line;
    bool is_new;
    uint64_t *index = map_slot(&file->record_of, map_pair(line, callee), &is_new);
    if (is_new) {
        *index = file->records.count;
        VEC_PUSH(&file->records, (struct record){.at = file->recording->source_lines[line], .callee = callee});
    }
    cost_add(&file->records.items[*index].cost, cost);
}

/* The stacks that have a cost, linked to their children. */
static struct node *weigh_stacks(const struct profile *profile)
{
    const struct recording *recording = profile->recording;
    CLEANUP(free) struct estimate *weights = profile_by_stack(profile);
    struct node *nodes = xcalloc(recording->stack_count, sizeof *nodes);
    for (uint32_t stack = recording->stack_count - 1; stack; stack--) {
        struct node *node = &nodes[stack], *parent = &nodes[recording->stacks[stack].parent];
        *(weights[stack].value < 0 ? &node->self.lost : &node->self.gained) = magnitude(weights[stack].value);
        cost_add(&node->total, node->self);
        if (node->total.gained | node->total.lost) {
            cost_add(&parent->total, node->total);
            node->next_sibling = parent->first_child;
            parent->first_child = stack;
        }
    }
    return nodes;
}

/* Readers take a function's inclusive cost to be the sum of the calls to it. So that recursion does not count twice,
 * only the outermost call of a function in each stack is charged. */
static void collect(struct callgrind *file, const struct profile *profile)
{
    const struct recording *recording = file->recording;
    CLEANUP(free) struct node *nodes = weigh_stacks(profile);
    CLEANUP(free) uint32_t *active = xcalloc(recording->function_count, sizeof *active);
    file->total = nodes[0].total;
    for (uint32_t stack = nodes[0].first_child; stack;) {
        uint32_t function = stack_frame(recording, stack)->function;
        charge(file, stack, 0, nodes[stack].self);
        if (!active[function]++)
            charge(file, recording->stacks[stack].parent, function, nodes[stack].total);
        uint32_t next = nodes[stack].first_child;
        for (; !next && stack; stack = recording->stacks[stack].parent) {
            active[stack_frame(recording, stack)->function]--;
            next = nodes[stack].next_sibling;
        }
        stack = next;
    }
}

static int compare_records(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    if (a->at.function != b->at.function)
        return COMPARE(a->at.function, b->at.function);
    if (a->at.file != b->at.file)
        return COMPARE(a->at.file, b->at.file);
    return a->at.line != b->at.line ? COMPARE(a->at.line, b->at.line) : COMPARE(a->callee, b->callee);
}

static const char *one_line(struct callgrind *file, const char *text)
{
    buffer_clear(&file->text);
    escape_terminal(&file->text, *text ? text : "???");
    return buffer_text(&file->text);
}

/* A name is spelled out once, and is its number from then on. */
static void write_name(struct callgrind *file, const char *key, bool *named, uint32_t id, const char *name)
{
    if (named[id])
        fprintf(file->out, "%s=(%u)\n", key, id + 1);
    else
        fprintf(file->out, "%s=(%u) %s\n", key, id + 1, one_line(file, name));
    named[id] = true;
}

static void write_function(struct callgrind *file, uint32_t id, bool is_callee)
{
    const struct recording *recording = file->recording;
    const struct function *function = &recording->functions[id];
    const char *module = recording->modules[function->module].path;
    write_name(file, is_callee ? "cob" : "ob", file->modules_named, function->module, module);
    write_name(file, is_callee ? "cfi" : "fl", file->files_named, function->file, recording->files[function->file]);
    write_name(file, is_callee ? "cfn" : "fn", file->functions_named, function->name_id, function->name);
}

static void write_cost(const struct callgrind *file, struct cost cost)
{
    fprintf(file->out, " %" PRIu64, cost.gained);
    if (file->is_signed)
        fprintf(file->out, " %" PRIu64, cost.lost);
    fputc('\n', file->out);
}

static void write_header(struct callgrind *file, const struct profile *profile)
{
    const struct metric_info *metric = metric_info(profile->metric);
    fputs("# callgrind format\nversion: 1\ncreator: sonde\n", file->out);
    fprintf(file->out, "cmd: %s\n", one_line(file, recording_command(file->recording)));
    CLEANUP(free) char *comment = standing_comment(&profile->standing);
    fprintf(file->out, "desc: Metric: %s (%s)%s%s\n", metric->title, metric_unit_name(profile->metric),
            comment ? ", " : "", comment ? one_line(file, comment) : "");
    fputs("positions: line\nevents: ", file->out);
    for (const char *letter = file->is_signed ? "grew shrank" : metric->name; *letter; letter++)
        if (isalnum((unsigned char)*letter) || *letter == ' ')
            fputc(*letter, file->out);
    fputs("\nsummary:", file->out);
    write_cost(file, file->total);
}

static void write_records(struct callgrind *file)
{
    const struct recording *recording = file->recording;
    uint32_t function = 0, source = 0;
    VEC_FOREACH (record, &file->records) {
        if (record->at.function != function) {
            function = record->at.function;
            source = recording->functions[function].file;
            fputc('\n', file->out);
            write_function(file, function, false);
        }
        if (record->at.file && record->at.file != source) {
            source = record->at.file;
            write_name(file, "fi", file->files_named, source, recording->files[source]);
        }
        if (record->callee) {
            write_function(file, record->callee, true);
            fprintf(file->out, "calls=1 %u\n", recording->functions[record->callee].line);
        }
        fprintf(file->out, "%u", record->at.line);
        write_cost(file, record->cost);
    }
}

struct error *export_callgrind(const struct export_request *request, FILE *out)
{
    const struct recording *recording = request->recording;
    CLEANUP(profile_destroy) struct profile *profile = NULL;
    TRY(export_read_profile(request, &profile));
    CLEANUP(free) bool *modules_named = xcalloc(recording->module_count, sizeof(bool));
    CLEANUP(free) bool *files_named = xcalloc(recording->file_count, sizeof(bool));
    CLEANUP(free) bool *functions_named = xcalloc(recording->function_count, sizeof(bool));
    struct callgrind file = {
        .recording = recording,
        .out = out,
        .is_signed = metric_info(request->metric)->is_signed,
        .modules_named = modules_named,
        .files_named = files_named,
        .functions_named = functions_named,
    };
    collect(&file, profile);
    VEC_SORT(&file.records, compare_records);
    write_header(&file, profile);
    write_records(&file);
    vec_deinit(&file.records);
    map_deinit(&file.record_of);
    buffer_deinit(&file.text);
    return NULL;
}
