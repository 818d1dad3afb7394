#include "cli/output_options.h"

static const struct option_spec output_specs[] = {
    {"json", 0, OPTION_FLAG, NULL, "Print JSON, with raw numbers and whole names"},
    {"csv", 0, OPTION_FLAG, NULL, "Print CSV, with raw numbers and whole names"},
    {0},
};

const struct option_group output_options = {"Output", output_specs};

struct error *output_format_of(const struct invocation *invocation, enum output_format *out)
{
    *out = OUTPUT_TEXT;
    if (option_given(invocation, "json"))
        *out = OUTPUT_JSON;
    if (option_given(invocation, "csv"))
        *out = OUTPUT_CSV;
    return options_exclude(invocation, "json", "csv");
}
