/* sonde ctl: switches, dumps or trims a process that has the runtime. */
#include "base/text.h"
#include "cli/command.h"
#include "cli/ctl/ctl.h"
#include "cli/ctl/dump.h"
#include "record/attach/attach.h"
#include "record/attach/attach_lease.h"
#include "record/attach/process_lookup.h"

static struct error *ctl_dump(struct ctl *ctl)
{
    const struct invocation *invocation = ctl->invocation;
    if (ctl->words[0] && option_given(invocation, "output"))
        return error_new(STATUS_USAGE, "give the file either after dump or with -o, not both");
    bool is_recorded = control_socket_is_open(ctl->link.control_socket, &(pid_t){0});
    if (!is_recorded && (!region_has_counts(&ctl->header) || ctl->header.reset_wanted))
        return error_hint(error_new(STATUS_FAILED, "%s (%d) has counted nothing yet", ctl->name, (int)ctl->link.pid),
                          region_settings_any(&ctl->header.wanted)
                              ? "It has not run since `sonde ctl %d start`; ask again once it has."
                              : "Switch it on with `sonde ctl %d start`, and let it work first.",
                          (int)ctl->link.pid);
    struct dump_request request = {
        .path = option_text(invocation, "output", ctl->words[0]),
        .format = option_text(invocation, "format", NULL),
        .metric = option_text(invocation, "metric", NULL),
        .overwrite = option_given(invocation, "force"),
        .quiet = option_given(invocation, "quiet"),
    };
    return dump_profile(&ctl->link, &request);
}

struct action {
    struct error *(*run)(struct ctl *ctl);
    int max_words;
    const char *const *options;
};

/* In the order of `actions`. */
static const char *const action_names[] = {"status", "start",    "stop", "reset", "dump",
                                           "leaks",  "retained", "trim", NULL};

static const struct action actions[] = {
    {ctl_status, 0, CHOICES("json")},
    {ctl_start, ANY_NUMBER, CHOICES("cpu", "heap", "leaks", "json", "quiet")},
    {ctl_stop, ANY_NUMBER, CHOICES("json", "quiet")},
    {ctl_reset, 0, CHOICES("json", "quiet")},
    {ctl_dump, 1, CHOICES("output", "format", "metric", "force", "quiet")},
    {ctl_leaks, 0, CHOICES("all", "no-scan", "timeout", "json")},
    {ctl_retained, 0, CHOICES("threshold", "timeout", "json")},
    {ctl_trim, 0, CHOICES("timeout", "json")},
};
_Static_assert(COUNT_OF(actions) + 1 == COUNT_OF(action_names), "each action has a name");

static bool takes_option(const struct action *action, const char *name)
{
    const char *const *option = action->options;
    while (*option && !text_equal(*option, name))
        option++;
    return *option;
}

static struct error *choose_action(const struct invocation *invocation, const struct action **out)
{
    const char *word = invocation_operand(invocation, 1);
    int64_t index = 0;
    if (word)
        TRY(choice_parse("action", word, action_names, &index));
    const struct action *action = *out = &actions[index];
    if (invocation->operand_count - 2 > action->max_words)
        return error_new(STATUS_USAGE, "%s does not take '%s'", action_names[index],
                         invocation->operands[2 + action->max_words]);
    VEC_FOREACH (given, &invocation->options) {
        if (!takes_option(action, given->spec->name))
            return error_hint(error_new(STATUS_USAGE, "%s does not take --%s", action_names[index], given->spec->name),
                              "See `sonde help ctl`.");
    }
    return NULL;
}

static struct error *reach(struct ctl *ctl, pid_t pid)
{
    TRY(attach_link(&ctl->link, pid));
    if (ctl->link.first.base || control_socket_is_open(ctl->link.control_socket, &(pid_t){0}))
        return runtime_link_look(&ctl->link, &ctl->header);
    struct attach_blindness blindness = attach_explain_absence(&ctl->link);
    struct error *error =
        error_remedy(error_new(blindness.status, "%s (%d) %s", ctl->name, (int)pid, blindness.cause), blindness.remedy);
    return error_hint(error, "%s\nAs it is, `sonde attach %d` shows its CPU, and `sonde memory --pid %d` its memory.",
                      error->hint, (int)pid, (int)pid);
}

static void ctl_deinit(struct ctl *ctl)
{
    runtime_link_deinit(&ctl->link);
    free(ctl->name);
}
DEFINE_DEINIT(ctl_deinit, struct ctl)

static struct error *run(struct invocation *invocation)
{
    const struct action *action;
    TRY(choose_action(invocation, &action));
    CLEANUP(vec_deinit) pid_vec pids = {0};
    TRY(process_lookup(invocation->operands[0], false, &pids));
    CLEANUP(ctl_deinit)
    struct ctl ctl = {invocation, invocation->operands + 2, process_name(pids.items[0])};
    TRY(reach(&ctl, pids.items[0]));
    return action->run(&ctl);
}

static const struct option_spec start_specs[] = {
    {"cpu", 0, OPTION_COUNT, "HZ|off", "Sample CPU time at this rate (default 250)", .choices = CHOICES("off")},
    {"heap", 0, OPTION_TEXT, "exact|sampled[:BYTES]|off", "Count allocations in this way (default sampled)",
     .choices = CHOICES("exact", "sampled", "off")},
    {"leaks", 0, OPTION_FLAG, NULL, "Scan for unreachable blocks at exit"},
    {0},
};
static const struct option_group start_options = {"Options of start", start_specs};

static const struct option_spec dump_specs[] = {
    {"output", 'o', OPTION_PATH, "FILE", "Write here, not to stdout; the extension gives the format"},
    {"format", 'f', OPTION_TEXT, "FORMAT", "One of `sonde export`, or sonde for a recording (default folded)"},
    {"metric", 'm', OPTION_TEXT, "METRIC", "What to measure (default cpu if it is on, else peak)"},
    {"force", 0, OPTION_FLAG, NULL, "Replace FILE if it exists"},
    {0},
};
static const struct option_group dump_options = {"Options of dump", dump_specs};

static const struct option_spec request_specs[] = {
    {"timeout", 0, OPTION_DURATION, "DURATION", "Wait this long for the process to allocate (default 5s)"},
    {"all", 0, OPTION_FLAG, NULL, "With leaks: list the blocks that are still reachable too"},
    {"no-scan", 0, OPTION_FLAG, NULL, "With leaks: list what is live, without looking for pointers to it"},
    {"threshold", 0, OPTION_PERCENT, "PCT", "With retained: leave out steps below this share (default 1; 0 as JSON)"},
    {0},
};
static const struct option_group request_options = {"Options of leaks, retained and trim", request_specs};

static const struct option_spec output_specs[] = {
    {"json", 0, OPTION_FLAG, NULL, "Print JSON"},
    {"quiet", 'q', OPTION_FLAG, NULL, "Print no status after a switch, and no notes after a dump"},
    {0},
};
static const struct option_group printing_options = {"Output options", output_specs};

const struct command command_ctl = {
    .name = "ctl",
    .section = SECTION_RECORD,
    .rank = 20,
    .summary = "Switch, dump or trim a process that has the runtime",
    .operands = "PID|NAME status|reset|leaks|retained|trim\nPID|NAME start|stop [cpu|heap|leaks|trace...]\nPID|NAME "
                "dump [FILE]",
    .description =
        "status shows what is on. start switches on what is named, or else CPU and the sampled heap; the process "
        "then counts by itself. stop keeps the counts, and reset drops them. dump writes them out. These work on an "
        "idle process too.\n"
        "leaks scans for lost blocks now, if the heap has been exact from the start. retained shows what keeps the "
        "live blocks alive. trim returns the allocator's "
        "free memory to the kernel. These three wait for the process's next allocation, unless it was started with "
        "SONDE_CONTROL=thread.\n"
        "Only the process's owner and root may do any of it.",
    .examples =
        {
            {"sonde ctl server start", "Count CPU and sample the heap, until told otherwise"},
            {"sonde ctl server dump -m live -o heap.svg", "A flame graph of what is live now"},
            {"sonde ctl server dump now.sonde", "Everything so far, as a recording"},
            {"sonde ctl server trim", "Is RSS high only because the allocator keeps free memory?"},
        },
    .groups = {&start_options, &dump_options, &request_options, &printing_options},
    .min_operands = 2,
    .max_operands = ANY_NUMBER,
    .completes = COMPLETE_PROCESS,
    .operand_choices = action_names,
    .run = run,
};
