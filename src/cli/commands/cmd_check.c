/* sonde check: holds a recording to a budget. */
#include <math.h>
#include <unistd.h>

#include "analysis/standing_text.h"
#include "analysis/summary.h"
#include "base/alloc.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/output_options.h"
#include "cli/reading.h"
#include "export/junit.h"

typedef VEC(struct judgement) judgement_vec;

static void judgements_deinit(judgement_vec *judgements)
{
    VEC_FOREACH (judgement, judgements)
        judgement_deinit(judgement);
    vec_deinit(judgements);
}
DEFINE_DEINIT(judgements_deinit, judgement_vec)

/* The first operand, unless it is a rule. */
static const char *recording_operand(const struct invocation *invocation)
{
    const char *first = invocation_operand(invocation, 0);
    return first && strstr(first, "<=") && access(first, F_OK) != 0 ? NULL : first;
}

static struct error *read_rules(const struct invocation *invocation, rule_vec *rules)
{
    const char *path;
    for (size_t at = 0; (path = option_next(invocation, "budget", &at));)
        TRY(rules_read_file(path, rules));
    for (int first = recording_operand(invocation) != NULL, i = first; i < invocation->operand_count; i++) {
        CLEANUP(free) char *origin = xformat("rule %d", i - first + 1);
        TRY(rules_parse_line(invocation->operands[i], origin, rules));
    }
    if (!rules->count)
        return error_hint(error_new(STATUS_USAGE, "there is no rule to check"),
                          "Give rules after the recording, as in 'peak <= 60MiB', or in a file with --budget.");
    VEC_FOREACH (rule, rules)
        if (rule->is_relative && !option_given(invocation, "base"))
            return error_hint(error_new(STATUS_USAGE, "%s: a percentage needs something to compare with", rule->origin),
                              "Give an earlier recording with --base.");
    return NULL;
}

static void print_indented(char *lines)
{
    for (enum style style = STYLE_HEADING; lines; style = STYLE_PLAIN)
        style_print(stdout, style, "         %s\n", strsep(&lines, "\n"));
}

static void print_text(const judgement_vec *judgements, const struct recording *recording, const size_t *outcomes)
{
    static const struct {
        const char *word;
        enum style style;
    } marks[] = {[OUTCOME_PASS] = {"PASS", STYLE_GOOD},
                 [OUTCOME_FAIL] = {"FAIL", STYLE_BAD},
                 [OUTCOME_ERROR] = {"ERROR", STYLE_WARNING}};
    VEC_FOREACH (judgement, judgements) {
        CLEANUP(free) char *description = judgement_describe(judgement);
        style_print(stdout, marks[judgement->outcome].style, "%-7s", marks[judgement->outcome].word);
        style_print(stdout, STYLE_PLAIN, "%s", judgement->rule->text);
        style_print(stdout, STYLE_DIM, "  %s\n", judgement->error ? "not checked" : description);
        for (size_t i = 0; i < judgement->culprit_count; i++) {
            CLEANUP(free) char *lines = culprit_describe(judgement, &judgement->culprits[i], recording);
            print_indented(lines);
        }
    }
    style_print(stdout, STYLE_PLAIN, "%zu of %zu rule%s held", outcomes[OUTCOME_PASS], judgements->count,
                judgements->count == 1 ? "" : "s");
    if (outcomes[OUTCOME_ERROR])
        style_print(stdout, STYLE_PLAIN, "; %zu could not be checked", outcomes[OUTCOME_ERROR]);
    putchar('\n');
}

static void print_csv(const judgement_vec *judgements)
{
    static const char *const keys[] = {"rule", "outcome", "unit",  "reason",  "value",
                                       "low",  "high",    "limit", "at_most", "standing"};
    CLEANUP(table_deinit) struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        table_column(&table, (struct column){keys[i]});
    VEC_FOREACH (judgement, judgements) {
        table_text(&table, judgement->rule->text);
        table_text(&table, outcome_name(judgement->outcome));
        table_text(&table, metric_unit_name(judgement->rule->metric));
        table_text(&table, judgement->error ? judgement->error->message : NULL);
        const double figures[] = {judgement->value, judgement->low, judgement->high, judgement->limit,
                                  judgement->at_most};
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            judgement->error ? table_null(&table) : table_real(&table, figures[i]);
        table_text(&table, standing_name(judgement->standing.kind));
    }
    table_print(&table, OUTPUT_CSV, stdout);
}

static void write_culprit(struct json *json, const struct culprit *culprit, const struct recording *recording)
{
    json_begin_object(json, NULL);
    json_double(json, "value", culprit->value);
    json_double(json, "excess", culprit->excess);
    json_begin_array(json, "frames");
    for (uint32_t stack = culprit->stack; stack; stack = recording->stacks[stack].parent) {
        const struct frame *frame = stack_frame(recording, stack);
        json_begin_object(json, NULL);
        json_string(json, "function", stack_function(recording, stack)->name);
        json_string(json, "file", frame->file ? recording->files[frame->file] : NULL);
        frame->line ? json_int(json, "line", frame->line) : json_null(json, "line");
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_judgement(struct json *json, const struct judgement *judgement, const struct recording *recording)
{
    json_begin_object(json, NULL);
    json_string(json, "rule", judgement->rule->text);
    json_string(json, "origin", judgement->rule->origin);
    json_string(json, "outcome", outcome_name(judgement->outcome));
    json_string(json, "metric", rule_metric_name(judgement->rule));
    json_string(json, "unit", metric_unit_name(judgement->rule->metric));
    json_string(json, "reason", judgement->error ? judgement->error->message : NULL);
    json_double(json, "value", judgement->error ? NAN : judgement->value);
    json_double(json, "low", judgement->error ? NAN : judgement->low);
    json_double(json, "high", judgement->error ? NAN : judgement->high);
    json_double(json, "at_most", judgement->error ? NAN : judgement->at_most);
    json_double(json, "limit", judgement->error ? NAN : judgement->limit);
    json_double(json, "base", judgement->error || !judgement->rule->is_relative ? NAN : judgement->base);
    json_bool(json, "estimated", judgement->is_estimated);
    standing_write_json(json, "standing", &judgement->standing, NULL);
    json_begin_array(json, "stacks");
    for (size_t i = 0; i < judgement->culprit_count; i++)
        write_culprit(json, &judgement->culprits[i], recording);
    json_end_array(json);
    json_end_object(json);
}

static void print_json(const judgement_vec *judgements, const struct recording *recording, const size_t *outcomes)
{
    struct json json;
    output_json_begin(&json, stdout);
    json_string(&json, "file", recording->path);
    json_bool(&json, "passed", outcomes[OUTCOME_PASS] == judgements->count);
    json_begin_array(&json, "rules");
    VEC_FOREACH (judgement, judgements)
        write_judgement(&json, judgement, recording);
    json_end_array(&json);
    json_end_object(&json);
}

/* A program that died early did little, and would meet most budgets. */
static void warn_of_early_end(const struct recording *recording)
{
    uint32_t id = recording->process_count > 1 ? process_last_image(recording, 1) : 0;
    const struct process *program = &recording->processes[id];
    if (!program->ending || strcmp(program->ending, "signal") != 0)
        return;
    CLEANUP(free) char *ending = process_describe_ending(recording, id);
    print_warning("%s %s, so its figures may cover only a part of its work", program->name, ending);
}

static struct error *run(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    /* The recording is opened first, since a rule may name a metric that it defines. A wrong rule is reported first. */
    CLEANUP(reading_deinit) struct reading reading;
    CLEANUP(error_free) struct error *unopened = reading_open(&reading, invocation, recording_operand(invocation));
    CLEANUP(rules_deinit) rule_vec rules = {0};
    TRY(read_rules(invocation, &rules));
    TRY(TAKE(unopened));
    CLEANUP(recording_close) struct recording *base = NULL;
    if (format == OUTPUT_TEXT)
        TRY(reading_tidy(reading.recording, invocation));
    if (option_given(invocation, "base")) {
        TRY(recording_open(option_text(invocation, "base", NULL), &base));
        TRY(recording_reshape(base, recording_shape(reading.recording)));
    }
    CLEANUP(output_file_deinit) struct output_file junit = {0};
    if (option_given(invocation, "junit"))
        TRY(reading_open_output(invocation, "junit", &junit));

    CLEANUP(judgements_deinit) judgement_vec judgements = {0};
    size_t outcomes[OUTCOME_ERROR + 1] = {0};
    VEC_FOREACH (rule, &rules) {
        VEC_PUSH(&judgements, budget_judge(rule, reading.recording, base, &reading.selection));
        outcomes[VEC_LAST(&judgements).outcome]++;
    }
    if (format == OUTPUT_TEXT)
        print_text(&judgements, reading.recording, outcomes);
    else if (format == OUTPUT_JSON)
        print_json(&judgements, reading.recording, outcomes);
    else
        print_csv(&judgements);
    fflush(stdout);
    warn_of_early_end(reading.recording);
    if (!outcomes[OUTCOME_ERROR])
        TRY(reading_explain_filters(&reading));
    VEC_FOREACH (judgement, &judgements)
        if (judgement->error) {
            judgement->error = error_wrap(judgement->error, "%s", judgement->rule->origin);
            print_failure(judgement->error);
        }

    invocation->status = outcomes[OUTCOME_ERROR] ? STATUS_FAILED : outcomes[OUTCOME_FAIL] ? STATUS_EXCEEDED : STATUS_OK;
    if (!junit.stream)
        return NULL;
    junit_write(judgements.items, judgements.count, reading.recording, junit.stream);
    return output_file_commit(&junit);
}

static const struct option_spec specs[] = {
    {"budget", 0, OPTION_PATH, "RULES_FILE", "Read rules from this file, one to a line; # starts a comment"},
    {"base", 0, OPTION_PATH, "FILE", "The recording that limits such as +5% refer to", .completes = COMPLETE_RECORDING},
    {"junit", 0, OPTION_PATH, "OUT", "Also write the results as JUnit XML"},
    {"force", 0, OPTION_FLAG, NULL, "Replace OUT if it exists"},
    {0},
};
static const struct option_group options = {"Options", specs};

const struct command command_check = {
    .name = "check",
    .section = SECTION_COMPARE,
    .rank = 20,
    .summary = "Hold a recording to a budget, for CI",
    .operands = "[FILE] [RULE...]",
    .description =
        "A rule is METRIC [in FUNCTION_GLOB] [during PHASE] [with KEY=GLOB] [per iteration] <= LIMIT. `in` means the "
        "stacks "
        "that pass through the function, and for `calls` the calls to it. LIMIT is a value with its unit or, "
        "with --base, +N%. Besides the metrics, a rule can bound rss, the highest resident memory of a process, and "
        "elapsed, the time that the program or a phase took.\n"
        "The status is 0 if every rule holds, 3 if one is broken, 1 if one cannot be checked, and 2 if one "
        "cannot be read.",
    .examples = {{"sonde check run.sonde 'peak <= 60MiB' 'allocs in hot_loop <= 0'", "Two limits"},
                 {"sonde check run.sonde 'rss <= 200MB' 'elapsed <= 2s'", "Limits on the whole program"},
                 {"sonde check new.sonde 'allocated <= +5%' --base old.sonde", "No more than 5% worse"},
                 {"sonde check run.sonde --budget budget.txt --junit budget.xml", "As a CI step"}},
    .groups = {&options, &range_options, &process_options, &phase_options, &label_options, &stack_options,
               &shape_options, &tidy_options, &output_options},
    .max_operands = ANY_NUMBER,
    .completes = COMPLETE_RECORDING,
    .run = run,
};
