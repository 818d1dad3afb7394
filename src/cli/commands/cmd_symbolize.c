/* sonde symbolize: names a recording's addresses afterwards. */
#include "cli/command.h"
#include "cli/output_options.h"
#include "record/names/resymbolize.h"
#include "text/table.h"

static const char *outcome(const struct resymbolized_module *module)
{
    if (module->after)
        return "improved";
    return module->build_id ? "nothing better found" : "no build id to search by";
}

static void print_modules(const resymbolized_vec *modules, enum output_format format)
{
    CLEANUP(table_deinit) struct table table = {0};
    table_column(&table, (struct column){"module", "Module", CELL_TEXT, .shorten = SHORTEN_START});
    table_column(&table, (struct column){"build_id", "Build id", CELL_TEXT, .style = STYLE_DIM, .keep_whole = true,
                                         .optional = true});
    table_column(&table, (struct column){"before", "Before", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){"after", "After", CELL_TEXT, .keep_whole = true});
    table_column(&table, (struct column){"addresses", "Addresses", CELL_COUNT});
    table_column(&table, (struct column){"named", "Named now", CELL_COUNT});
    table_column(&table, (struct column){NULL, "Result", CELL_TEXT});
    VEC_FOREACH (module, modules) {
        table_text(&table, module->path);
        table_text(&table, module->build_id);
        table_text(&table, module->before);
        table_text(&table, module->after ? module->after : module->before);
        table_int(&table, module->addresses);
        table_int(&table, module->renamed);
        table_text(&table, outcome(module));
        table_style(&table, module->after ? STYLE_GOOD : STYLE_DIM);
    }
    table_print(&table, format, stdout);
}

static void print_conclusion(const resymbolized_vec *modules, const char *path)
{
    bool improved = false;
    VEC_FOREACH (module, modules)
        improved |= module->after != NULL;
    if (!modules->count)
        print_note("every module in %s already has full symbols", path);
    else if (!improved)
        print_warning("%s is unchanged: no debug file has a matching build id (compare with `readelf -n`)", path);
}

static struct error *symbolize(struct invocation *invocation)
{
    enum output_format format;
    TRY(output_format_of(invocation, &format));
    CLEANUP(vec_deinit) VEC(const char *) directories = {0};
    const char *directory;
    for (size_t at = 0; (directory = option_next(invocation, "debug-dir", &at));)
        VEC_PUSH(&directories, directory);
    struct symbols_options options = {directories.items, directories.count, option_given(invocation, "debuginfod")};
    TRY(symbols_options_check(&options));

    const char *path = invocation_operand(invocation, 0);
    CLEANUP(resymbolized_deinit) resymbolized_vec modules = {0};
    TRY(resymbolize(path, &options, &modules));
    if (modules.count || format != OUTPUT_TEXT)
        print_modules(&modules, format);
    fflush(stdout);
    print_conclusion(&modules, path);
    return NULL;
}

static const struct option_spec specs[] = {
    {"debug-dir", 0, OPTION_PATH, "DIR", "Seek debug files and unstripped builds below DIR; may be repeated",
     .completes = COMPLETE_DIRECTORY},
    {"debuginfod", 0, OPTION_FLAG, NULL, "Download debug files from the servers in DEBUGINFOD_URLS"},
    {0},
};

static const struct option_group options = {"Options", specs};

const struct command command_symbolize = {
    .name = "symbolize",
    .section = SECTION_OTHER,
    .rank = 10,
    .summary = "Name the addresses of a stripped program afterwards",
    .operands = "FILE",
    .description =
        "Finds debug information by build id, and stores the functions, files and lines in the recording. "
        "It also looks in /usr/lib/debug and beside each module. Names are only ever replaced by better ones.",
    .examples = {{"sonde symbolize app.sonde --debug-dir build", "Use the unstripped build"},
                 {"sonde symbolize app.sonde --debuginfod", "Fetch the distribution's debug files"}},
    .groups = {&options, &output_options},
    .min_operands = 1,
    .max_operands = 1,
    .completes = COMPLETE_RECORDING,
    .run = symbolize,
};
