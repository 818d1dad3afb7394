#include "record/provenance.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "record/encode.h"

enum {
    CPUINFO_LINES = 32
}; /* the first processor's; the kernel makes the rest slowly */

void provenance_put(struct recorder *recorder, const char *key, struct store_value value)
{
    if (value.type != SQLITE_NULL && (value.type != SQLITE_TEXT || value.bytes))
        STORE_EXEC(recorder_store(recorder), "INSERT OR REPLACE INTO provenance VALUES (?, ?, ?)",
                   SQL_INT(recorder_run_id(recorder)), SQL_TEXT(key), value);
}

static void put_cpu_model(struct recorder *recorder)
{
    CLEANUP(fclose) FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];
    for (int i = 0; file && i < CPUINFO_LINES && fgets(line, sizeof line, file); i++) {
        char *colon = strchr(line, ':');
        if (colon && (text_starts_with(line, "model name") || text_starts_with(line, "CPU part"))) {
            provenance_put(recorder, "cpu_model", SQL_TEXT(text_trim(colon + 1)));
            return;
        }
    }
}

static void put_machine(struct recorder *recorder)
{
    struct utsname system = {0};
    uname(&system);
    CLEANUP(free) char *kernel = xformat("%s %s %s", system.sysname, system.release, system.machine);
    provenance_put(recorder, "host", SQL_TEXT(system.nodename));
    provenance_put(recorder, "kernel", SQL_TEXT(kernel));
    provenance_put(recorder, "cpu_count", SQL_INT(sysconf(_SC_NPROCESSORS_ONLN)));
    put_cpu_model(recorder);
}

static struct store_value rate_or_off(uint32_t hz)
{
    return hz ? SQL_INT(hz) : SQL_TEXT("off");
}

static void put_settings(struct recorder *recorder, const struct record_settings *settings)
{
    const struct region_settings *runtime = &settings->runtime;
    CLEANUP(free) char *sampled = xformat("sampled:%" PRIu64, runtime->heap_interval);
    const char *heap = runtime->heap_interval == REGION_HEAP_EXACT ? "exact" : sampled;
    provenance_put(recorder, "setting.cpu", rate_or_off(runtime->cpu_hz));
    provenance_put(recorder, "setting.wall", rate_or_off(settings->wall_hz));
    provenance_put(recorder, "setting.heap", SQL_TEXT(runtime->heap_interval == REGION_HEAP_OFF ? "off" : heap));
    provenance_put(recorder, "setting.leaks", SQL_TEXT(runtime->leaks ? "on" : "off"));
    provenance_put(recorder, "setting.trace",
                   SQL_TEXT(runtime->trace.mode == REGION_TRACE_PHASES ? "phases"
                            : runtime->trace.mode                      ? "on"
                                                                       : "off"));
    provenance_put(recorder, "setting.unwind", SQL_TEXT(runtime->frame_pointers ? "fp" : "auto"));
    provenance_put(recorder, "setting.interval", SQL_INT(settings->interval));
    provenance_put(recorder, "setting.duration", SQL_INT_IF(settings->duration, settings->duration));
    provenance_put(recorder, "setting.max_size", SQL_INT_IF(settings->max_size, settings->max_size));
    if (settings->mode != RECORD_RUN)
        return;
    provenance_put(recorder, "setting.timeout", SQL_INT_IF(settings->timeout, settings->timeout));
    provenance_put(recorder, "setting.pin", SQL_TEXT(settings->pin));
    provenance_put(recorder, "setting.only", SQL_TEXT(settings->only));
    provenance_put(recorder, "setting.follow", SQL_TEXT(settings->follow ? "on" : "off"));
    provenance_put(recorder, "setting.wait_children",
                   settings->wait_children == RECORD_FOREVER ? SQL_TEXT("forever") : SQL_INT(settings->wait_children));
}

void provenance_write(struct recorder *recorder, const struct record_subject *subject)
{
    static const char *const modes[] = {[RECORD_RUN] = "run", [RECORD_ATTACH] = "attach", [RECORD_LIBRARY] = "library"};
    CLEANUP(buffer_deinit) struct buffer words = {0}, command = {0};
    buffer_put_words(&words, subject->command);
    buffer_put_json_words(&command, &words);
    CLEANUP(free) char *directory = getcwd(NULL, 0);
    provenance_put(recorder, "sonde_version", SQL_TEXT(SONDE_VERSION));
    provenance_put(recorder, "mode", SQL_TEXT(modes[recorder_settings(recorder)->mode]));
    provenance_put(recorder, "recorder_pid", SQL_INT(getpid()));
    provenance_put(recorder, "command", SQL_TEXT(command.data));
    provenance_put(recorder, "directory", SQL_TEXT(directory));
    put_machine(recorder);
    put_settings(recorder, recorder_settings(recorder));
}
