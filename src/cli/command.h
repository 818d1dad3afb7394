/*
 * A command, described once: parsing, help, completions, man pages and the reference all come from this table.
 * src/cli/cmd_NAME.c defines `const struct command command_NAME`, and the build finds it.
 */
#pragma once

#include "cli/options.h"

/* The headings of `sonde --help`, in order. */
enum command_section {
    SECTION_RECORD,
    SECTION_READ,
    SECTION_COMPARE,
    SECTION_OTHER,
    SECTION_HIDDEN,
};

enum {
    COMMAND_MAX_GROUPS = 16,
    COMMAND_MAX_EXAMPLES = 6,
    ANY_NUMBER = 1 << 30,
};

struct example {
    const char *line;    /* "sonde top -m peak" */
    const char *meaning; /* "What held the memory at its highest" */
};

struct command {
    const char *name;
    enum command_section section;
    int rank;                /* its place in the section, lowest first */
    const char *summary;     /* "Show the heaviest functions": short, no full stop */
    const char *operands;    /* "[FILE]"; a newline starts another form */
    const char *description; /* paragraphs, separated by a newline; help wraps them */
    struct example examples[COMMAND_MAX_EXAMPLES];
    const struct option_group *groups[COMMAND_MAX_GROUPS];

    int min_operands, max_operands;
    enum completion completes;          /* its operands */
    const char *const *operand_choices; /* offered by completion; ends with NULL */
    /* The first operand starts a program's command line: options end there, and SIGPIPE is left as inherited. */
    bool takes_program;
    /* Likewise, but only when -- comes before the first operand. */
    bool may_take_program;
    /* If set, it replaces STATUS_FAILED, for a command whose other statuses are a program's. */
    enum status failure_status;

    /* The frame prints an error and exits with its status; otherwise with `invocation->status`. */
    struct error *(*run)(struct invocation *invocation);
};

/* By name; ends with NULL. */
extern const struct command *const all_commands[];

struct error *command_find(const char *name, const struct command **out);

/* The visible commands in the order of `sonde --help`, ending with NULL, for the caller to free. */
const struct command **commands_visible(void);
