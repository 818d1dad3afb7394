/* The page's details, as lists of labels and values: provenance, the figures behind trust, processes and modules. */
#include <inttypes.h>

#include "base/text.h"
#include "base/units.h"
#include "export/html/page.h"

enum {
    MOST_ROWS = 100
};

static void begin_list(struct json *json, const char *title)
{
    json_begin_object(json, NULL);
    json_string(json, "title", title);
    json_begin_array(json, "rows");
}

static void end_list(struct json *json)
{
    json_end_array(json);
    json_end_object(json);
}

/* A NULL value is left out. */
static void put_row(struct json *json, const char *label, const char *value)
{
    if (!value)
        return;
    json_begin_array(json, NULL);
    json_string(json, NULL, label);
    json_string(json, NULL, value);
    json_end_array(json);
}

static void put_figure(struct json *json, const char *label, struct formatted (*format)(int64_t), int64_t value)
{
    if (value != UNKNOWN)
        put_row(json, label, format(value).text);
}

static void write_run(struct json *json, const struct recording *recording)
{
    static const char *const keys[][2] = {
        {"directory", "Directory"}, {"host", "Host"},           {"cpu_model", "Processor"},
        {"cpu_count", "Cores"},     {"kernel", "Kernel"},       {"git_commit", "Git commit"},
        {"mode", "Recorded by"},    {"sonde_version", "Sonde"},
    };
    begin_list(json, "Run");
    put_row(json, "Command", recording_command(recording));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        put_row(json, keys[i][1], recording_provenance(recording, keys[i][0]));
    const char *dirty = recording_provenance(recording, "git_dirty");
    if (dirty)
        put_row(json, "Uncommitted changes", text_equal(dirty, "0") ? "no" : "yes");
    end_list(json);
}

static void put_setting(struct json *json, const char *name, const char *value)
{
    static const char *const durations[] = {"interval", "duration", "timeout", "wait_children"};
    char *end;
    int64_t number = strtoll(value, &end, 10);
    bool is_duration = false;
    for (size_t i = 0; i < COUNT_OF(durations); i++)
        is_duration |= text_equal(name, durations[i]) && end != value && !*end;
    struct formatted duration = format_duration(number);
    put_row(json, name, is_duration ? duration.text : value);
}

static void write_settings(struct json *json, const struct recording *recording)
{
    static const char prefix[] = "setting.";
    begin_list(json, "Settings");
    for (uint32_t i = 1; i < recording->provenance_count; i++) {
        const struct provenance *entry = &recording->provenance[i];
        if (entry->run == 1 && entry->value && text_starts_with(entry->key, prefix))
            put_setting(json, entry->key + strlen(prefix), entry->value);
    }
    end_list(json);
}

static void put_quality(struct json *json, const char *label, const struct stack_quality *quality)
{
    CLEANUP(free)
    char *text = xformat("%s incomplete, %s truncated, %s unnamed", format_percent(quality->incomplete).text,
                         format_percent(quality->truncated).text, format_percent(quality->unnamed).text);
    put_row(json, label, quality->is_known ? text : NULL);
}

static void write_trust(struct json *json, const struct trust *trust)
{
    begin_list(json, "Trust");
    put_figure(json, "Dropped events", format_count, trust->dropped_events);
    put_quality(json, "CPU stacks", &trust->cpu_stacks);
    put_quality(json, "Heap stacks", &trust->heap_stacks);
    put_figure(json, "CPU by the kernel", format_duration, trust->cpu.by_kernel);
    put_figure(json, "CPU in samples", format_duration, trust->cpu.in_program);
    put_figure(json, "CPU samples", format_count, trust->cpu_samples);
    put_figure(json, "Unsampled threads", format_count, trust->unsampled_threads);
    put_figure(json, "Peak's error", format_size, trust->peak_error);
    put_figure(json, "Runtime's CPU", format_duration, trust->cpu.in_runtime);
    put_figure(json, "Runtime's memory", format_size, trust->runtime_memory);
    put_figure(json, "Recorder's CPU", format_duration, trust->recorder_cpu);
    put_figure(json, "Recorder's memory", format_size, trust->recorder_memory);
    end_list(json);
}

static void write_processes(struct page *page)
{
    int64_t count = 0;
    begin_list(&page->json, "Processes");
    for (uint32_t id = 1; id < page->recording->process_count; id++) {
        if (!page->filter->processes[id] || ++count > MOST_ROWS)
            continue;
        const struct process *process = &page->recording->processes[id];
        CLEANUP(free) char *label = xformat("%s (%" PRId64 ")", process->name, process->pid);
        CLEANUP(free) char *ending = process_describe_ending(page->recording, id);
        CLEANUP(free) char *text = xformat("%s: %s", process->title ? process->title : process->command, ending);
        put_row(&page->json, label, text);
    }
    if (count > MOST_ROWS)
        put_figure(&page->json, "Not listed", format_count, count - MOST_ROWS);
    end_list(&page->json);
}

static void write_modules(struct json *json, const struct recording *recording)
{
    begin_list(json, "Modules");
    for (uint32_t id = 1; id < recording->module_count; id++) {
        const struct module *module = &recording->modules[id];
        if (!module->symbols)
            continue;
        CLEANUP(free)
        char *text =
            xformat("symbols: %s; build id: %s", module->symbols, module->build_id ? module->build_id : "none");
        put_row(json, module->name, text);
    }
    end_list(json);
}

void page_write_facts(struct page *page)
{
    json_begin_array(&page->json, "facts");
    write_run(&page->json, page->recording);
    write_trust(&page->json, page->summary->trust);
    write_settings(&page->json, page->recording);
    write_processes(page);
    write_modules(&page->json, page->recording);
    json_end_array(&page->json);
}
