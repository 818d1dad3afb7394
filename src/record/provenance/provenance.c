#include "record/provenance/provenance.h"

#include <inttypes.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/text.h"
#include "record/encode.h"

enum {
    CPUINFO_LINES = 32
}; /* the first processor's; the kernel makes the rest slowly */

static void put_cpu_model(struct store_writer *store)
{
    CLEANUP(fclose) FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];
    for (int i = 0; file && i < CPUINFO_LINES && fgets(line, sizeof line, file); i++) {
        char *colon = strchr(line, ':');
        if (colon && (text_starts_with(line, "model name") || text_starts_with(line, "CPU part"))) {
            store_provenance_text(store, "cpu_model", text_trim(colon + 1));
            return;
        }
    }
}

static void put_machine(struct store_writer *store)
{
    struct utsname system = {0};
    uname(&system);
    CLEANUP(free) char *kernel = xformat("%s %s %s", system.sysname, system.release, system.machine);
    struct tm now = {0};
    localtime_r(&(time_t){time(NULL)}, &now);
    store_provenance_number(store, "utc_offset", now.tm_gmtoff);
    store_provenance_text(store, "host", system.nodename);
    store_provenance_text(store, "kernel", kernel);
    store_provenance_number(store, "cpu_count", sysconf(_SC_NPROCESSORS_ONLN));
    put_cpu_model(store);
}

static void put_rate(struct store_writer *store, const char *key, uint32_t hz)
{
    if (hz)
        store_provenance_number(store, key, hz);
    else
        store_provenance_text(store, key, "off");
}

static void put_settings(struct store_writer *store, const struct record_settings *settings)
{
    const struct region_settings *runtime = &settings->runtime;
    CLEANUP(free) char *sampled = xformat("sampled:%" PRIu64, runtime->heap_interval);
    const char *heap = runtime->heap_interval == REGION_HEAP_EXACT ? "exact" : sampled;
    put_rate(store, "setting.cpu", runtime->cpu_hz);
    put_rate(store, "setting.wall", settings->wall_hz);
    store_provenance_text(store, "setting.heap", runtime->heap_interval == REGION_HEAP_OFF ? "off" : heap);
    store_provenance_text(store, "setting.leaks", runtime->leaks ? "on" : "off");
    if (runtime->retainers)
        store_provenance_text(store, "setting.retained", "on");
    store_provenance_text(store, "setting.trace",
                          runtime->trace.mode == REGION_TRACE_PHASES ? "phases"
                          : runtime->trace.mode                      ? "on"
                                                                     : "off");
    store_provenance_text(store, "setting.unwind", runtime->frame_pointers ? "fp" : "auto");
    store_provenance_number(store, "setting.interval", (int64_t)settings->interval);
    store_provenance_number(store, "setting.duration", KNOWN_IF(settings->duration, settings->duration));
    store_provenance_number(store, "setting.max_size", KNOWN_IF(settings->max_size, settings->max_size));
    if (settings->sample_budget)
        store_provenance_number(store, "setting.sample_times", (int64_t)settings->sample_budget);
    else
        store_provenance_text(store, "setting.sample_times", "off");
    if (settings->mode != RECORD_RUN)
        return;
    store_provenance_number(store, "setting.timeout", KNOWN_IF(settings->timeout, settings->timeout));
    store_provenance_text(store, "setting.pin", settings->pin);
    store_provenance_text(store, "setting.only", settings->only);
    store_provenance_text(store, "setting.follow", settings->follow ? "on" : "off");
    if (settings->wait_children == RECORD_FOREVER)
        store_provenance_text(store, "setting.wait_children", "forever");
    else
        store_provenance_number(store, "setting.wait_children", (int64_t)settings->wait_children);
}

void provenance_write(struct recorder *recorder, const struct record_subject *subject)
{
    static const char *const modes[] = {[RECORD_RUN] = "run", [RECORD_ATTACH] = "attach", [RECORD_LIBRARY] = "library"};
    CLEANUP(buffer_deinit) struct buffer words = {0}, command = {0};
    buffer_put_words(&words, subject->command);
    buffer_put_json_words(&command, &words);
    struct store_writer *store = recorder_store(recorder);
    CLEANUP(free) char *directory = getcwd(NULL, 0);
    store_provenance_text(store, "sonde_version", SONDE_VERSION);
    store_provenance_text(store, "mode", modes[recorder_settings(recorder)->mode]);
    store_provenance_number(store, "recorder_pid", getpid());
    store_provenance_text(store, "command", command.data);
    store_provenance_text(store, "directory", directory);
    put_machine(store);
    put_settings(store, recorder_settings(recorder));
}
