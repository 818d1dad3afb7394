#include "runtime/api/variables.h"

#include <string.h>
#include <unistd.h>

#include "runtime/api/internal_command.h"
#include "runtime/channel.h"
#include "runtime/cpu/signals.h"
#include "runtime/environment.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    LONGEST_VALUE = 64,
    MESSAGE_SIZE = 320,
    MOST_DECIMALS = 1000000,
};

/* ---- Values ---- They have been put in lower case, and have lost their spaces. */

struct unit {
    char name[4];
    uint64_t factor;
};

static const struct unit count_units[] = {{"", 1}, {"k", 1000}, {"", 0}};

static const struct unit size_units[] = {
    {"", 1},
    {"b", 1},
    {"kb", 1000},
    {"mb", 1000000},
    {"gb", 1000000000},
    {"tb", 1000000000000},
    {"k", 1 << 10},
    {"kib", 1 << 10},
    {"m", 1 << 20},
    {"mib", 1 << 20},
    {"g", 1 << 30},
    {"gib", 1 << 30},
    {"t", UINT64_C(1) << 40},
    {"tib", UINT64_C(1) << 40},
    {"", 0},
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_group_mark(const char *at)
{
    return (*at == ',' || *at == '_') && is_digit(at[1]) && is_digit(at[2]) && is_digit(at[3]) && !is_digit(at[4]);
}

/* 0 unless it is a quantity from 1 to `most`. */
static uint64_t parse_quantity(const char *text, const struct unit *units, uint64_t most)
{
    uint64_t whole = 0, fraction = 0, scale = 1;
    for (; whole <= most && (is_digit(*text) || (whole && is_group_mark(text))); text++)
        whole = is_digit(*text) ? whole * 10 + (uint64_t)(*text - '0') : whole;
    if (*text == '.')
        for (text++; is_digit(*text) && scale < MOST_DECIMALS; text++, scale *= 10)
            fraction = fraction * 10 + (uint64_t)(*text - '0');
    while (units->factor && strcmp(text, units->name) != 0)
        units++;
    if (!units->factor || whole > most / units->factor)
        return 0;
    uint64_t value = whole * units->factor + (fraction * units->factor + scale / 2) / scale;
    return value <= most ? value : 0;
}

static bool is_on(const char *value)
{
    return !strcmp(value, "1") || !strcmp(value, "on") || !strcmp(value, "yes") || !strcmp(value, "true");
}

static bool is_off(const char *value)
{
    return !strcmp(value, "0") || !strcmp(value, "off") || !strcmp(value, "no") || !strcmp(value, "false");
}

static bool parse_cpu(const char *value, struct region_settings *settings)
{
    settings->cpu_hz = (uint32_t)parse_quantity(value, count_units, REGION_MAX_CPU_HZ);
    return settings->cpu_hz || is_off(value);
}

static bool parse_heap(const char *value, struct region_settings *settings)
{
    static const char prefix[] = "sampled:";
    if (strcmp(value, "exact") == 0)
        settings->heap_interval = REGION_HEAP_EXACT;
    else if (strcmp(value, "sampled") == 0)
        settings->heap_interval = REGION_DEFAULT_HEAP_INTERVAL;
    else if (strncmp(value, prefix, strlen(prefix)) == 0)
        settings->heap_interval = parse_quantity(value + strlen(prefix), size_units, REGION_MAX_HEAP_INTERVAL);
    return settings->heap_interval || is_off(value);
}

static bool parse_leaks(const char *value, struct region_settings *settings)
{
    settings->leaks = is_on(value);
    return settings->leaks || is_off(value);
}

static bool parse_trace(const char *value, struct region_settings *settings)
{
    settings->trace.mode = is_on(value) ? REGION_TRACE_ALL : !strcmp(value, "phases") ? REGION_TRACE_PHASES : 0;
    return settings->trace.mode || is_off(value);
}

static bool has_control_thread;

static bool parse_control(const char *value, struct region_settings *settings)
{
    (void)settings;
    has_control_thread = strcmp(value, "thread") == 0;
    return has_control_thread || is_off(value);
}

/* ---- Variables ---- */

enum variable_index {
    CPU,
    HEAP,
    LEAKS,
    TRACE,
    OUTPUT,
    CONTROL,
    VARIABLES
};

static const struct variable {
    const char *name, *emptied;
    bool (*parse)(const char *value, struct region_settings *settings);
    const char *takes;
} variables[VARIABLES] = {
#define NAMED(name) name, name "="
    [CPU] = {NAMED("SONDE_CPU"), parse_cpu, "it takes a rate from 1 to 10,000 Hz, or off"},
    [HEAP] = {NAMED("SONDE_HEAP"), parse_heap, "it takes exact, sampled, sampled:BYTES (such as 64KiB) or off"},
    [LEAKS] = {NAMED("SONDE_LEAKS"), parse_leaks, "it takes on or off"},
    [TRACE] = {NAMED("SONDE_TRACE"), parse_trace, "it takes on, phases or off"},
    [OUTPUT] = {NAMED("SONDE_OUTPUT")},
    [CONTROL] = {NAMED("SONDE_CONTROL"), parse_control, "it takes thread or off"},
#undef NAMED
};

/* NULL if it is unset or empty. */
static const char *value_of(char **environment, enum variable_index index)
{
    const char *value = environment_get(environment, variables[index].name);
    return value && *value ? value : NULL;
}

/* Signals are blocked, so a SIGPIPE from the write can be taken back before it kills the program. */
static void write_to_stderr(const char *message, size_t length)
{
    uint64_t pipe_signal = SIGNAL_BIT(SIGPIPE);
    if (sys(write, STDERR_FILENO, message, length) == -EPIPE)
        sys(rt_sigtimedwait, &pipe_signal, 0, &(struct timespec){0}, sizeof pipe_signal);
}

/* With a NULL reason, it has been reported already. */
static void reject(char **environment, enum variable_index index, const char *reason)
{
    char **entry = environment_entry(environment, variables[index].name);
    char buffer[MESSAGE_SIZE];
    struct text message = text_in(buffer, sizeof buffer);
    text_add(&message, "sonde: ignoring ");
    for (const char *c = *entry; *c && c < *entry + LONGEST_VALUE; c++)
        text_add_part(&message, *c >= ' ' && *c <= '~' ? c : "?", 1);
    *entry = (char *)variables[index].emptied;
    if (!reason)
        return;
    text_add(&message, ": ");
    text_add(&message, reason);
    text_add(&message, "\n");
    write_to_stderr(buffer, strlen(buffer));
}

static void read_variable(char **environment, enum variable_index index, struct region_settings *settings)
{
    const char *given = value_of(environment, index);
    if (!given)
        return;
    char buffer[LONGEST_VALUE];
    struct text value = text_in(buffer, sizeof buffer);
    for (const char *c = given; *c; c++) {
        bool parts_digits = c > given && is_digit(c[-1]) && is_digit(c[strspn(c, " \t")]);
        if (!strchr(" \t\r\n", *c) || parts_digits)
            text_add_part(&value, &(char){(char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c)}, 1);
    }
    if (!text_is_whole(&value) || !variables[index].parse(buffer, settings))
        reject(environment, index, variables[index].takes);
}

/* ---- The detached recorder ---- */

struct word {
    char text[sizeof "--heap=sampled:18446744073709551615"];
};

static struct word make_word(const char *prefix, uint64_t number)
{
    struct word word;
    struct text text = text_in(word.text, sizeof word.text);
    text_add(&text, prefix);
    text_add_number(&text, number);
    return word;
}

/* If no variable names a mode, the recorder's defaults apply. */
static int64_t start_recorder(char **environment, const struct region_settings *settings)
{
    struct word pid = make_word("", (uint64_t)sys(getpid)), cpu = make_word("--cpu=", settings->cpu_hz),
                heap = make_word("--heap=sampled:", settings->heap_interval);
    const char *words[10] = {"record", pid.text, "-o", value_of(environment, OUTPUT)}, **word = words + 4;
    if (value_of(environment, CPU) || value_of(environment, HEAP) || value_of(environment, LEAKS) ||
        value_of(environment, TRACE)) {
        *word++ = settings->cpu_hz ? cpu.text : "--cpu=off";
        *word++ = settings->heap_interval ? heap.text : "--heap=off";
    }
    if (settings->leaks)
        *word++ = "--leaks";
    if (settings->trace.mode)
        *word++ = settings->trace.mode == REGION_TRACE_PHASES ? "--trace=phases" : "--trace";

    struct region_answer answer;
    int64_t result = internal_command_detach(words, &answer);
    if (result == 0)
        channel_accept(&answer.invitation, environment_entry(environment, variables[OUTPUT].name));
    return result;
}

static const char *explain_failure(int64_t result)
{
    if (result == -ENOEXEC)
        return "the sonde command is neither beside the library nor on PATH; name it in SONDE_COMMAND";
    return result == -ECANCELED ? NULL : "the recorder cannot be started";
}

struct region_settings variables_read(char **environment)
{
    struct region_settings settings = {0};
    for (enum variable_index index = 0; index < OUTPUT; index++)
        read_variable(environment, index, &settings);
    if (settings.leaks && value_of(environment, HEAP) && settings.heap_interval != REGION_HEAP_EXACT) {
        reject(environment, LEAKS, "a scan needs SONDE_HEAP=exact");
        settings.leaks = false;
    } else if (settings.leaks) {
        settings.heap_interval = REGION_HEAP_EXACT;
    }

    if (value_of(environment, OUTPUT)) {
        int64_t result = start_recorder(environment, &settings);
        if (result == 0)
            return (struct region_settings){0};
        reject(environment, OUTPUT, explain_failure(result));
    }
    if (settings.trace.mode)
        reject(environment, TRACE, "calls can only be traced into a recording; set SONDE_OUTPUT");
    settings.trace.mode = REGION_TRACE_OFF;
    return settings;
}

bool variables_ask_for_thread(char **environment)
{
    read_variable(environment, CONTROL, NULL);
    return has_control_thread;
}
