#include "cli/cargo/cargo_runner.h"

#include <ctype.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "base/files.h"
#include "base/installation.h"
#include "base/text.h"

#define OPTIONS_VARIABLE "SONDE_CARGO_OPTIONS" /* each is followed by SEPARATOR */
#define SEPARATOR "\x1f"
#define SHARED_VARIABLE "SONDE_CARGO_SHARED" /* the path of the shared recording */
#define STAMP_VARIABLE "SONDE_CARGO_STAMP"   /* what was at that path before the first program */
#define REPLACE_VARIABLE "SONDE_CARGO_REPLACE"
#define RUNNER_VARIABLE "SONDE_CARGO_RUNNER" /* the name of cargo's own variable */

static const char *cargo_program(void)
{
    const char *cargo = getenv("CARGO");
    return cargo && *cargo ? cargo : "cargo";
}

/* Returns a text that changes whenever the file does, for the caller to free. */
static char *stamp_of(const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    return xformat("%ju %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

bool cargo_runner_has_recorded(const char *shared)
{
    CLEANUP(free) char *stamp = stamp_of(shared);
    const char *before = getenv(STAMP_VARIABLE);
    return !before || !text_equal(stamp, before);
}

/* Cargo runs a test in its package's folder. */
static char *absolute(const char *path)
{
    CLEANUP(free) char *here = get_current_dir_name();
    return *path == '/' || !here ? xstrdup(path) : xformat("%s/%s", here, path);
}

static bool is_of_shared_recording(const char *option)
{
    return text_equal(option, "output") || text_equal(option, "force") || text_equal(option, "append") ||
           text_equal(option, "open");
}

static void pass_options(const struct invocation *record, const char *shared)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    VEC_FOREACH (option, &record->options) {
        const struct option_spec *spec = option->spec;
        if (shared && is_of_shared_recording(spec->name))
            continue;
        CLEANUP(free) char *path = shared && spec->type == OPTION_PATH ? absolute(option->text) : NULL;
        bool has_value = spec->type != OPTION_FLAG || *option->text;
        buffer_printf(&text, "--%s%s%s" SEPARATOR, spec->name, has_value ? "=" : "", path ? path : option->text);
    }
    setenv(OPTIONS_VARIABLE, buffer_text(&text), 1);
    if (!shared)
        return;
    CLEANUP(free) char *path = absolute(shared);
    CLEANUP(free) char *stamp = stamp_of(shared);
    setenv(SHARED_VARIABLE, path, 1);
    setenv(STAMP_VARIABLE, stamp, 1);
    if (option_given(record, "force"))
        setenv(REPLACE_VARIABLE, "1", 1);
}

/* Returns the variable for a key of cargo's configuration, such as CARGO_PROFILE_DEV_DEBUG. */
static char *variable_for(const char *table, const char *name, const char *key)
{
    char *variable = xformat("CARGO_%s_%s_%s", table, name, key);
    for (char *at = variable; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
    return variable;
}

static void keep_debug_information(const char *profile)
{
    CLEANUP(free) char *debug = variable_for("profile", profile, "debug");
    CLEANUP(free) char *strip = variable_for("profile", profile, "strip");
    setenv(debug, "true", 0);
    setenv(strip, "none", 0);
}

/* Returns the platform that cargo builds for by default, or NULL. */
static char *host_platform(void)
{
    FILE *version = popen("\"${CARGO:-cargo}\" -vV 2>/dev/null", "re"); // NOLINT(cert-env33-c)
    char line[256], platform[sizeof line] = "";
    while (version && fgets(line, sizeof line, version))
        sscanf(line, "host: %255s", platform);
    if (version)
        pclose(version);
    return *platform ? xstrdup(platform) : NULL;
}

/* A runner for a named platform wins over one for all of them, so this overrules one that the project has set. Cargo
 * splits the variable at spaces. */
static void overrule_runner(const struct cargo_words *words, const char *sonde)
{
    const char *target = cargo_words_find(words, "--target");
    CLEANUP(free) char *platform = target ? xstrdup(target) : host_platform();
    if (!platform || strpbrk(sonde, " \t\n"))
        return;
    CLEANUP(free) char *variable = variable_for("target", platform, "runner");
    CLEANUP(free) char *runner = xformat("%s cargo " CARGO_RUNNER_WORD, sonde);
    setenv(variable, runner, 1);
    setenv(RUNNER_VARIABLE, variable, 1);
}

struct error *cargo_runner_prepare(const struct cargo_words *words, const char *shared, char ***command)
{
    CLEANUP(free) char *sonde = NULL;
    TRY(installation_executable(&sonde));
    pass_options(&words->record, shared);
    overrule_runner(words, sonde);
    const char *const profiles[] = {"dev", "release", "test", "bench", cargo_words_find(words, "--profile")};
    for (size_t i = 0; i < COUNT_OF(profiles) && profiles[i]; i++)
        keep_debug_information(profiles[i]);

    static struct buffer runner;
    buffer_puts(&runner, "target.'cfg(all())'.runner=[\"");
    escape_json(&runner, sonde); /* TOML's strings take JSON's escapes */
    buffer_puts(&runner, "\", 'cargo', '" CARGO_RUNNER_WORD "']");
    static word_vec line;
    const char *const first[] = {cargo_program(), "--config", runner.data, words->cargo.items[0]};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        VEC_PUSH(&line, (char *)first[i]);
    if (option_given(&words->record, "quiet"))
        VEC_PUSH(&line, (char *)"--quiet");
    for (size_t i = 1; i < words->cargo.count; i++)
        VEC_PUSH(&line, words->cargo.items[i]);
    VEC_PUSH(&line, NULL);
    *command = line.items;
    return NULL;
}

/* ---- In the runner ---- */

static void add_shared_options(word_vec *line, const char *shared)
{
    static struct buffer output;
    buffer_puts(&output, "--output=");
    for (const char *at = shared; *at; at++)
        buffer_printf(&output, "%c%s", *at, *at == '%' ? "%" : "");
    bool replaces = getenv(REPLACE_VARIABLE) && !cargo_runner_has_recorded(shared);
    VEC_PUSH(line, output.data);
    VEC_PUSH(line, (char *)(replaces ? "--force" : "--append"));
    VEC_PUSH(line, (char *)"--quiet");
}

/* A test may run cargo itself. */
static void remove_variables(void)
{
    const char *const names[] = {getenv(RUNNER_VARIABLE), RUNNER_VARIABLE, OPTIONS_VARIABLE,
                                 SHARED_VARIABLE,         STAMP_VARIABLE,  REPLACE_VARIABLE};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i])
            unsetenv(names[i]);
}

struct error *cargo_runner_exec(char **program)
{
    const char *options = getenv(OPTIONS_VARIABLE), *shared = getenv(SHARED_VARIABLE);
    if (!options || !*program)
        return error_new(STATUS_USAGE, "only cargo runs 'sonde cargo " CARGO_RUNNER_WORD "'");
    CLEANUP(free) char *sonde = NULL;
    TRY(installation_executable(&sonde));
    CLEANUP(free) char *list = xstrdup(options);
    CLEANUP(vec_deinit) word_vec line = {0};

    /* Documentation tests run many at a time, and so cannot share a recording. They run unrecorded. */
    if (!shared || !text_equal(path_basename(*program), "rust_out")) {
        VEC_PUSH(&line, sonde);
        VEC_PUSH(&line, (char *)"run");
        char *position = NULL;
        for (char *word = strtok_r(list, SEPARATOR, &position); word; word = strtok_r(NULL, SEPARATOR, &position))
            VEC_PUSH(&line, word);
        if (shared)
            add_shared_options(&line, shared);
        VEC_PUSH(&line, (char *)"--");
    } else {
        /* Rustdoc sets this unless there is a runner. Without it, the tests of a merged program share one process. */
        setenv("RUSTDOC_DOCTEST_BIN_PATH", *program, 0);
    }
    for (char **word = program; *word; word++)
        VEC_PUSH(&line, *word);
    VEC_PUSH(&line, NULL);
    remove_variables();
    execv(line.items[0], line.items);
    return error_errno(STATUS_FAILED, "cannot run %s", line.items[0]);
}
