#include "cli/fleet/fleet.h"

#include "analysis/names/pattern.h"
#include "cli/command.h"
#include "cli/fleet/fleet_variables.h"
#include "cli/reading.h"
#include "serve/server.h"
#include "text/style.h"

#define DEFAULT_ADDRESS "6060"
#define DEFAULT_PUSH_INTERVAL (10 * NS_PER_SECOND)
#define LEAST_PUSH_INTERVAL (100 * NS_PER_MS)

static const struct option_spec serve_specs[] = {
    {"listen", 0, OPTION_TEXT, "[HOST:]PORT", "Listen here; port 0 takes any free one (default 127.0.0.1:6060)"},
    {"token-file", 0, OPTION_PATH, "FILE", "Require the token in FILE; or set SONDE_SERVE_TOKEN"},
    {"no-source", 0, OPTION_FLAG, NULL, "Leave source text out of the report"},
    {0},
};

const struct option_group serve_options = {"Server options", serve_specs};

static const struct option_spec push_specs[] = {
    {"push", 0, OPTION_TEXT, "URL", "Send each interval's profiles to this Pyroscope server"},
    {"push-interval", 0, OPTION_DURATION, "INTERVAL", "Push this often (default --interval if given, else 10s)"},
    {"push-service", 0, OPTION_TEXT, "NAME", "Push under this name (default the program's)"},
    {"push-label", 0, OPTION_TEXT, "KEY=VALUE", "Label what is pushed; may be repeated"},
    {"push-config", 0, OPTION_PATH, "FILE", "Read SONDE_PUSH_* variables, such as credentials, from FILE"},
    {0},
};

const struct option_group push_options = {"Push options", push_specs};

struct fleet {
    struct server *server;    /* NULL unless it serves */
    struct pyroscope *client; /* NULL unless it pushes */
    int64_t push_interval;
    bool without_source;
    struct shape shape;
    const char **hide; /* what the shape borrows */

    struct feed *feed;
    struct pusher *pusher;
};

/* ---- Options ---- */

static bool serves(const struct command *command)
{
    for (struct option_walk walk = {command}; option_walk_next(&walk);)
        if (walk.group == &serve_options)
            return true;
    return false;
}

static struct error *open_server(struct fleet *fleet, const struct invocation *invocation,
                                 struct fleet_variables *variables)
{
    struct address address;
    const char *listen = option_text(invocation, "listen", DEFAULT_ADDRESS);
    TRY(address_parse(listen, &address));
    if (option_given(invocation, "token-file"))
        TRY(fleet_variables_read_token(variables, option_text(invocation, "token-file", NULL)));
    if (!variables->serve_token && !address_is_loopback(&address))
        return error_hint(error_new(STATUS_USAGE, "other machines can reach %s, so it needs a token", listen),
                          "Set SONDE_SERVE_TOKEN, or give --token-file FILE. `openssl rand -hex 24` makes a token.");
    fleet->without_source = option_given(invocation, "no-source");
    return server_create(&address, variables->serve_token, &fleet->server);
}

static struct error *read_push_interval(const struct invocation *invocation, int64_t *interval)
{
    int64_t checkpoints = option_number(invocation, "interval", DEFAULT_PUSH_INTERVAL);
    *interval =
        option_number(invocation, "push-interval", MIN(MAX(checkpoints, LEAST_PUSH_INTERVAL), PUSH_MAX_INTERVAL));
    if (*interval < LEAST_PUSH_INTERVAL || *interval > PUSH_MAX_INTERVAL)
        return error_new(STATUS_USAGE, "--push-interval must be from 100ms to 10m");
    return NULL;
}

static struct error *open_client(struct fleet *fleet, const struct invocation *invocation,
                                 const struct fleet_variables *variables)
{
    TRY(read_push_interval(invocation, &fleet->push_interval));
    CLEANUP(buffer_deinit) struct buffer labels = {0};
    buffer_puts(&labels, variables->labels ? variables->labels : "");
    const char *label;
    for (size_t at = 0; (label = option_next(invocation, "push-label", &at));)
        buffer_printf(&labels, ",%s", label);
    struct pyroscope_settings settings = {
        .url = option_text(invocation, "push", NULL),
        .service = option_text(invocation, "push-service", variables->service),
        .labels = buffer_text(&labels),
        .tenant = variables->tenant,
        .user = variables->user,
        .password = variables->password,
        .token = variables->token,
    };
    return pyroscope_create(&settings, &fleet->client);
}

struct error *fleet_open(const struct invocation *invocation, struct fleet **out)
{
    CLEANUP(fleet_variables_deinit) struct fleet_variables variables;
    fleet_variables_init(&variables);
    bool pushes = option_given(invocation, "push");
    for (const struct option_spec *spec = push_specs; spec->name && !pushes; spec++)
        if (option_given(invocation, spec->name))
            return error_new(STATUS_USAGE, "--%s needs --push URL", spec->name);
    if (option_given(invocation, "push-config"))
        TRY(fleet_variables_read(&variables, option_text(invocation, "push-config", NULL)));

    CLEANUP(fleet_close) struct fleet *fleet = xcalloc(1, sizeof *fleet);
    fleet->shape = reading_shape(invocation, &fleet->hide);
    for (const char **pattern = fleet->hide; pattern && *pattern; pattern++)
        TRY(pattern_check(*pattern));
    if (pushes)
        TRY(open_client(fleet, invocation, &variables));
    if (serves(invocation->command))
        TRY(open_server(fleet, invocation, &variables));
    *out = fleet->client || fleet->server ? TAKE(fleet) : NULL;
    return NULL;
}

/* ---- Publishing ---- */

static void request_checkpoint(void *recorder)
{
    recorder_request_checkpoint(recorder);
}

static void warn(const char *sentence)
{
    print_warning("%s", sentence);
}

static struct error *start(struct fleet *fleet, struct recorder *recorder)
{
    struct feed_source source = {recorder_path(recorder), recorder_time(recorder, 0), request_checkpoint, recorder,
                                 fleet->shape};
    TRY(feed_create(&source, &fleet->feed));
    struct pusher_setup setup = {fleet->feed, fleet->client, fleet->push_interval, warn};
    if (fleet->client)
        TRY(pusher_start(&setup, &fleet->pusher));
    if (!fleet->server)
        return NULL;
    TRY(server_start(fleet->server, &(struct site){fleet->feed, fleet->pusher, fleet->without_source}));
    CLEANUP(free) char *address = address_describe(server_address(fleet->server));
    print_note("serving http://%s/", address);
    return NULL;
}

void fleet_begin(struct fleet *fleet, struct recorder *recorder)
{
    CLEANUP(error_free) struct error *error = fleet ? start(fleet, recorder) : NULL;
    if (!error)
        return;
    print_failure(error);
    fleet_end(fleet);
}

void fleet_end(struct fleet *fleet)
{
    if (!fleet)
        return;
    if (fleet->feed)
        feed_end(fleet->feed);
    server_destroy(TAKE(fleet->server));
    pusher_finish(TAKE(fleet->pusher));
    feed_destroy(TAKE(fleet->feed));
}

void fleet_close(struct fleet *fleet)
{
    if (!fleet)
        return;
    fleet_end(fleet);
    pyroscope_destroy(fleet->client);
    free((void *)fleet->hide);
    free(fleet);
}
