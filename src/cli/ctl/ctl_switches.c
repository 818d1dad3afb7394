/* sonde ctl status, start, stop and reset. All four only write to the mailbox, so they work on an idle process. */
#include "base/text.h"
#include "base/units.h"
#include "cli/ctl/ctl.h"
#include "cli/record/record_options.h"
#include "record/attach/attach.h"
#include "record/attach/attach_lease.h"
#include "record/remote/remote_process.h"
#include "text/table.h"

enum {
    APPLY_PAUSE_US = 5000,
    APPLY_PAUSES = 50,   /* a busy process looks at its mailbox within 100 ms of CPU time */
    RESET_PAUSES = 2000, /* longer than the runtime waits for its threads to leave the allocator */
};

/* In the order of their bits. */
static const char *const source_names[] = {"cpu", "heap", "leaks", "trace", NULL};

enum switch_bit {
    SWITCH_CPU = 1,
    SWITCH_HEAP = 2,
    SWITCH_LEAKS = 4,
    SWITCH_TRACE = 8,
};

/* ---- Status ---- */

char *ctl_describe(const struct region_settings *settings)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (settings->cpu_hz)
        buffer_printf(&text, ", CPU at %s Hz", format_count(settings->cpu_hz).text);
    if (settings->heap_interval == REGION_HEAP_EXACT)
        buffer_printf(&text, ", every allocation");
    else if (settings->heap_interval)
        buffer_printf(&text, ", the heap sampled every %s", format_size((int64_t)settings->heap_interval).text);
    if (settings->leaks)
        buffer_printf(&text, ", a leak scan at exit");
    if (settings->trace.mode)
        buffer_printf(&text, ", calls");
    return xstrdup(text.length ? text.data + strlen(", ") : "resident memory");
}

static bool has_helper_thread(pid_t pid)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(pid, &tids);
    VEC_FOREACH (tid, &tids) {
        char name[sizeof REGION_CONTROL_THREAD_NAME + 2];
        if (remote_read_text(name, sizeof name, "/proc/%d/task/%d/comm", (int)pid, (int)*tid) &&
            text_equal(name, REGION_CONTROL_THREAD_NAME "\n"))
            return true;
    }
    return false;
}

static bool is_pending(const struct region_header *header)
{
    return header->applied_serial != header->wanted_serial || header->reset_wanted;
}

static const char *heap_mode(uint64_t interval)
{
    return interval == REGION_HEAP_OFF ? "off" : interval == REGION_HEAP_EXACT ? "exact" : "sampled";
}

/* False if no sonde is recording the process. */
static bool find_recorder(const struct ctl *ctl, pid_t *pid)
{
    return control_socket_is_open(ctl->header.lease.holder, pid) ||
           control_socket_is_open(ctl->link.control_socket, pid);
}

static void print_json(const struct ctl *ctl)
{
    const struct region_settings *wanted = &ctl->header.wanted;
    struct json json;
    output_json_begin(&json, stdout);
    json_int(&json, "pid", ctl->link.pid);
    json_string(&json, "name", ctl->name);
    json_uint(&json, "cpu_hz", wanted->cpu_hz);
    json_string(&json, "heap", heap_mode(wanted->heap_interval));
    json_uint(&json, "heap_interval", wanted->heap_interval);
    json_bool(&json, "leaks", wanted->leaks);
    json_bool(&json, "trace", wanted->trace.mode);
    json_bool(&json, "pending", is_pending(&ctl->header));
    json_bool(&json, "helper_thread", has_helper_thread(ctl->link.pid));
    pid_t recorder;
    if (find_recorder(ctl, &recorder))
        json_int(&json, "recorder_pid", recorder);
    else
        json_null(&json, "recorder_pid");
    json_end_object(&json);
}

static void print_text(const struct ctl *ctl)
{
    const struct region_settings *wanted = &ctl->header.wanted;
    style_print(stdout, STYLE_HEADING, "%s (%d)\n", ctl->name, (int)ctl->link.pid);
    if (wanted->cpu_hz)
        printf("  cpu       %u Hz\n", wanted->cpu_hz);
    else
        printf("  cpu       off\n");
    if (wanted->heap_interval > REGION_HEAP_EXACT)
        printf("  heap      sampled every %s\n", format_size((int64_t)wanted->heap_interval).text);
    else
        printf("  heap      %s\n", heap_mode(wanted->heap_interval));
    printf("  leaks     %s\n", wanted->leaks ? "scan at exit" : "off");
    printf("  trace     %s\n", wanted->trace.mode ? "on" : "off");
    pid_t recorder;
    if (find_recorder(ctl, &recorder))
        printf("  recorder  sonde (%d)\n", (int)recorder);
    if (has_helper_thread(ctl->link.pid))
        printf("  control   helper thread\n");
    if (is_pending(&ctl->header))
        style_print(stdout, STYLE_DIM, "The process is idle, and takes this up as soon as it runs.\n");
}

struct error *ctl_status(struct ctl *ctl)
{
    if (option_given(ctl->invocation, "json"))
        print_json(ctl);
    else
        print_text(ctl);
    return NULL;
}

/* ---- Switching ---- */

/* A reset puts another region in the place of the link's. */
static struct error *look_again(struct ctl *ctl)
{
    if (ctl->header.state == REGION_SUPERSEDED) {
        runtime_link_deinit(&ctl->link);
        TRY(attach_link(&ctl->link, ctl->link.pid));
    }
    if (!runtime_link_exists(&ctl->link))
        return error_new(STATUS_NO_PROCESS, "%s (%d) has ended", ctl->name, (int)ctl->link.pid);
    return runtime_link_look(&ctl->link, &ctl->header);
}

static struct error *apply(struct ctl *ctl, const struct region_settings *settings)
{
    TRY(runtime_link_switch(&ctl->link, settings, &ctl->header));
    TRY(look_again(ctl));
    for (int i = 0; i < APPLY_PAUSES && is_pending(&ctl->header); i++) {
        usleep(APPLY_PAUSE_US);
        TRY(look_again(ctl));
    }
    return NULL;
}

static struct error *show_outcome(struct ctl *ctl)
{
    return option_given(ctl->invocation, "quiet") ? NULL : ctl_status(ctl);
}

static struct error *switch_to(struct ctl *ctl, const struct region_settings *settings)
{
    TRY(apply(ctl, settings));
    return show_outcome(ctl);
}

/* Those that follow the action as words, or are given as options. */
static struct error *read_sources(const struct ctl *ctl, unsigned *sources)
{
    *sources = 0;
    for (char **word = ctl->words; *word; word++) {
        int64_t index;
        TRY(choice_parse("source", *word, source_names, &index));
        *sources |= 1U << index;
    }
    for (unsigned i = 0; source_names[i]; i++)
        *sources |= (unsigned)option_given(ctl->invocation, source_names[i]) << i;
    return NULL;
}

/* What is started by hand stays on when an attach that had it on too leaves. */
static void take_from_lease(const struct ctl *ctl, unsigned sources)
{
    struct region_header *header = ctl->link.first.base;
    if (header && sources & SWITCH_CPU)
        header->lease.lent.cpu_hz = 0;
    if (header && sources & (SWITCH_HEAP | SWITCH_LEAKS))
        header->lease.lent.heap_interval = REGION_HEAP_OFF;
    if (header && sources & SWITCH_LEAKS)
        header->lease.lent.leaks = false;
}

/* So that a dump of a process that has not run since is an empty profile, and not an error. */
static void mark_as_counted(const struct ctl *ctl, const struct region_settings *settings)
{
    struct region_header *header = ctl->link.first.base;
    if (header && !header->most_cpu_hz)
        header->most_cpu_hz = settings->cpu_hz;
    if (header && !header->most_heap_interval && settings->heap_interval) {
        header->heap_late = true;
        header->most_heap_interval = settings->heap_interval;
    }
}

struct error *ctl_start(struct ctl *ctl)
{
    unsigned sources;
    TRY(read_sources(ctl, &sources));
    sources = sources ? sources : SWITCH_CPU | SWITCH_HEAP;
    CLEANUP(record_request_deinit) struct record_request request = {0};
    TRY(record_request_init(&request, ctl->invocation, RECORD_ATTACH, REGION_DEFAULT_HEAP_INTERVAL));
    const struct region_settings *asked = &request.settings.runtime;

    struct region_settings settings = ctl->header.wanted;
    if (sources & SWITCH_CPU && (!settings.cpu_hz || option_given(ctl->invocation, "cpu")))
        settings.cpu_hz = asked->cpu_hz;
    if (sources & SWITCH_HEAP && (!settings.heap_interval || option_given(ctl->invocation, "heap")))
        settings.heap_interval = asked->heap_interval;
    if (sources & SWITCH_LEAKS)
        settings.heap_interval = REGION_HEAP_EXACT;
    settings.leaks = (settings.leaks || sources & SWITCH_LEAKS) && settings.heap_interval == REGION_HEAP_EXACT;
    if (sources & SWITCH_TRACE && !settings.trace.mode) {
        if (!control_socket_is_open(ctl->link.control_socket, &(pid_t){0}))
            return error_hint(error_new(STATUS_FAILED, "calls are traced only into a recording"),
                              "Use `sonde attach %d --trace`.", (int)ctl->link.pid);
        settings.trace.mode = REGION_TRACE_ALL;
    }
    take_from_lease(ctl, sources);
    mark_as_counted(ctl, &settings);
    return switch_to(ctl, &settings);
}

struct error *ctl_stop(struct ctl *ctl)
{
    unsigned sources;
    TRY(read_sources(ctl, &sources));
    struct region_settings settings = ctl->header.wanted;
    if (!sources || sources & SWITCH_CPU)
        settings.cpu_hz = 0;
    if (!sources || sources & SWITCH_HEAP)
        settings.heap_interval = REGION_HEAP_OFF;
    if (!sources || sources & (SWITCH_HEAP | SWITCH_LEAKS))
        settings.leaks = false;
    settings.retainers = settings.retainers && settings.heap_interval == REGION_HEAP_EXACT;
    if (!sources || sources & SWITCH_TRACE)
        settings.trace.mode = REGION_TRACE_OFF;
    return switch_to(ctl, &settings);
}

/* The runtime has emptied its mailbox, and is waiting for its other threads so that it can drop the region. */
static bool is_resetting(const struct region_header *header)
{
    return header->reset_wanted && header->state == REGION_RUNNING && !(header->gate & REGION_GATE_ATTENTION);
}

struct error *ctl_reset(struct ctl *ctl)
{
    struct region_header *header = ctl->link.first.base;
    if (!header || find_recorder(ctl, &(pid_t){0}))
        return error_hint(error_new(STATUS_FAILED, "%s (%d) is being recorded", ctl->name, (int)ctl->link.pid),
                          "Read its recording with --since instead.");
    uint64_t image_id = header->image_id;
    header->reset_wanted = 1;
    struct region_settings settings = ctl->header.wanted;
    TRY(apply(ctl, &settings));
    for (int i = 0; i < RESET_PAUSES && is_resetting(&ctl->header); i++) {
        usleep(APPLY_PAUSE_US);
        TRY(look_again(ctl));
    }
    if (ctl->header.state == REGION_SUPERSEDED)
        TRY(look_again(ctl));
    if (ctl->header.image_id == image_id && !ctl->header.reset_wanted)
        return error_hint(error_new(STATUS_FAILED,
                                    "%s (%d) was not reset: one of its threads stayed inside the allocator", ctl->name,
                                    (int)ctl->link.pid),
                          "Its counts are as they were. Ask again.");
    return show_outcome(ctl);
}
