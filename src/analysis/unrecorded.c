#include "analysis/unrecorded.h"

#include "base/text.h"

/* Tells whether the options of a run switched the source on. If `run` is 0, any run counts. */
static bool run_asked_for(const struct recording *recording, uint32_t run, enum source source)
{
    const char *option = source == SOURCE_CALLS ? "trace" : source_name(source == SOURCE_MAPPED ? SOURCE_HEAP : source);
    CLEANUP(free) char *key = xformat("setting.%s", option);
    for (uint32_t id = 1; id < recording->provenance_count; id++) {
        const struct provenance *setting = &recording->provenance[id];
        if ((!run || setting->run == run) && text_equal(setting->key, key) && !text_equal(setting->value, "off") &&
            !text_equal(setting->value, "0"))
            return true;
    }
    return false;
}

bool source_was_asked_for(const struct recording *recording, enum source source)
{
    return run_asked_for(recording, 0, source);
}

bool source_has_period(const struct recording *recording, enum source source)
{
    if (!source_is_event(source))
        return false;
    CLEANUP(free) char *key = xformat("setting.%s", source_name(source));
    for (uint32_t id = 1; id < recording->provenance_count; id++)
        if (text_equal(recording->provenance[id].key, key) && !text_equal(recording->provenance[id].value, "1"))
            return true;
    return false;
}

const char *absence_remedy(const struct recording *recording, enum source source)
{
    if (!source_was_asked_for(recording, source))
        return source_remedy(source);
    if (source == SOURCE_CALLS)
        return "build the code with -finstrument-functions";
    if (source == SOURCE_LEAKS)
        return "let the program exit by itself; -m live shows what was not freed";
    if (source == SOURCE_RETAINED)
        return "let the program exit by itself, or scan it while it runs with `sonde ctl PID retained`";
    return "choose the processes that have it, with --process; `sonde report` says what was missed";
}

static bool ended_by(const struct process *process, const char *ending)
{
    return process->ending && text_equal(process->ending, ending);
}

static struct absence unscanned(const char *reason, const char *remedy)
{
    return (struct absence){"unscanned-process", reason, remedy};
}

static struct absence why_unscanned(const struct recording *recording, const struct process *process)
{
#define OR_SELECT ", or name the processes that matter with --process"
    if (process->scan == SCAN_FAILED)
        return unscanned(process->scan_reason ? process->scan_reason : "its scan failed",
                         "remove that cause" OR_SELECT);
    if (process->scan == SCAN_LISTED)
        return unscanned("its blocks were listed without a scan", "leave out --no-scan");
    if (process->heap_interval == UNKNOWN)
        return unscanned("its heap was not recorded", "count its heap exactly from its start, with `sonde run`");
    if (process->heap_interval != 1)
        return unscanned("its heap was sampled, and a scan needs every block", "record with --heap exact --leaks");
    if (!run_asked_for(recording, process->run, SOURCE_LEAKS))
        return unscanned("--leaks was not given", source_remedy(SOURCE_LEAKS));
    if (!process->ending && recording->state == RECORDING_IN_PROGRESS)
        return unscanned("it is still running", "wait for it to exit, or scan it now with `sonde ctl PID leaks`");
    if (!process->ending)
        return unscanned("the recorder died before it ended", "record again");
    if (ended_by(process, "signal"))
        return unscanned("it was killed by a signal", "let it exit" OR_SELECT);
    if (ended_by(process, "detached"))
        return unscanned("it outlived the recording", "let it exit before the recording ends" OR_SELECT);
    if (ended_by(process, "exec"))
        return unscanned("it was replaced by exec", "let it exit" OR_SELECT);
    return unscanned("it exited by a raw system call, or from a signal handler inside the allocator",
                     "have it call exit() or _exit()" OR_SELECT);
#undef OR_SELECT
}

/* A forked child that goes on to exec is how every program is started, and its few blocks are of no interest. An image
 * that was reset lives on under another id. */
static bool needs_scan(const struct process *process)
{
    if (process->scan != SCAN_NONE)
        return true;
    bool only_launched = ended_by(process, "exec") && text_equal(process->origin, "fork");
    return process->allocs != 0 && !only_launched && !ended_by(process, "reset");
}

bool absence_of(const struct recording *recording, const struct process *process, enum source source,
                struct absence *out)
{
    /* A program that was not built for tracing makes no traced call, and a shell around the program is no flaw. */
    if (source == SOURCE_CALLS || (source_is_of_scan(source) && !needs_scan(process)))
        return false;
    if (source == SOURCE_LEAKS) {
        *out = why_unscanned(recording, process);
        out->is_warning = run_asked_for(recording, process->run, source) && process->ending;
    } else {
        *out = (struct absence){"source-off", NULL, absence_remedy(recording, source)};
    }
    return true;
}
