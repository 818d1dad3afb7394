#include "serve/server.h"

#include <microhttpd.h>
#include <signal.h>
#include <strings.h>

#include "base/clock.h"
#include "base/dynamic.h"
#include "base/escape.h"
#include "base/text.h"
#include "serve/clients.h"

#define MHD_FUNCTIONS(X)                    \
    X(MHD_start_daemon)                     \
    X(MHD_stop_daemon)                      \
    X(MHD_get_connection_info)              \
    X(MHD_lookup_connection_value)          \
    X(MHD_basic_auth_get_username_password) \
    X(MHD_create_response_from_buffer)      \
    X(MHD_add_response_header)              \
    X(MHD_queue_response)                   \
    X(MHD_destroy_response)

static struct {
    MHD_FUNCTIONS(DYNAMIC_POINTER)
} mhd;

#define FAREWELL (2 * NS_PER_SECOND)

enum {
    MAX_CONNECTIONS = 4 * CLIENTS_MAX_OPEN, /* with room for those that were cut and have not gone yet */
    MAX_REQUEST_BYTES = 32 << 10,
    IDLE_SECONDS = 10,
    FAREWELL_POLL_US = 2000,
};

struct server {
    struct address address;
    int listener; /* the daemon's, once that has started */
    char *token;
    struct site site;
    struct clients clients;
    struct MHD_Daemon *daemon;
};

/* ---- Who may ask ---- */

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return mhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* The time taken depends on the lengths alone. */
static bool is_same_secret(const char *offered, const char *secret)
{
    size_t offered_length = strlen(offered), length = strlen(secret);
    volatile unsigned difference = offered_length != length;
    for (size_t i = 0; i < offered_length; i++)
        difference |= (unsigned char)(offered[i] ^ secret[i % length]);
    return !difference;
}

/* As a bearer token, or as the password of any user: browsers and `go tool pprof` know no other way. */
static bool brings_token(struct MHD_Connection *connection, const char *token)
{
    static const char bearer[] = "Bearer ";
    const char *value = header(connection, MHD_HTTP_HEADER_AUTHORIZATION);
    if (value && strncasecmp(value, bearer, strlen(bearer)) == 0)
        return is_same_secret(value + strlen(bearer), token);
    CLEANUP(free) char *password = NULL;
    free(mhd.MHD_basic_auth_get_username_password(connection, &password));
    return password && is_same_secret(password, token);
}

static struct error *refuse(struct response *response, enum http_status status, const char *reason)
{
    response->status = status;
    return error_new(STATUS_FAILED, "%s", reason);
}

static struct error *admit(const struct server *server, struct MHD_Connection *connection, const char *method,
                           struct response *response)
{
    const char *host = header(connection, MHD_HTTP_HEADER_HOST);
    if (address_is_loopback(&server->address) && !(host && host_header_is_local(host)))
        return refuse(response, HTTP_FORBIDDEN, "the Host header must be localhost or a loopback address");
    if (server->token && !brings_token(connection, server->token))
        return refuse(response, HTTP_UNAUTHORIZED, "send the token, as `Authorization: Bearer TOKEN` or as a password");
    if (!text_equal(method, MHD_HTTP_METHOD_GET) && !text_equal(method, MHD_HTTP_METHOD_HEAD))
        return refuse(response, HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    return NULL;
}

/* ---- Answering ---- */

static const char *parameter(struct MHD_Connection *connection, const char *name)
{
    return mhd.MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static struct error *work(struct server *server, struct MHD_Connection *connection, const char *path,
                          struct response *response)
{
    struct client *client = mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (!clients_begin_work(&server->clients, client))
        return refuse(response, HTTP_UNAVAILABLE, "too many requests are being answered; try again");
    struct request request = {path, parameter(connection, "seconds"), parameter(connection, "debug"),
                              parameter(connection, "process"), client->socket};
    struct error *error = route(&server->site, &request, response);
    clients_end_work(&server->clients, client);
    return error;
}

/* Takes `body`. */
static enum MHD_Result send_response(struct MHD_Connection *connection, const struct response *response, char *body,
                                     size_t size)
{
    const struct {
        const char *name, *value;
        bool applies;
    } headers[] = {
        {"Content-Type", response->media_type, true},
        {"X-Content-Type-Options", "nosniff", true},
        {"X-Frame-Options", "DENY", true},
        {"Cache-Control", "no-store", true},
        {"Connection", "close", true},
        {"X-Go-Pprof", "1", response->status != HTTP_OK}, /* makes pprof show the reason */
        {"WWW-Authenticate", "Basic realm=\"sonde\"", response->status == HTTP_UNAUTHORIZED},
        {"Allow", "GET, HEAD", response->status == HTTP_METHOD_NOT_ALLOWED},
        {"Retry-After", "1", response->status == HTTP_UNAVAILABLE},
    };
    struct MHD_Response *reply = mhd.MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE);
    if (!reply) {
        free(body);
        return MHD_NO;
    }
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        if (headers[i].applies)
            mhd.MHD_add_response_header(reply, headers[i].name, headers[i].value);
    enum MHD_Result result = mhd.MHD_queue_response(connection, response->status, reply);
    mhd.MHD_destroy_response(reply);
    return result;
}

static enum MHD_Result send_error(struct MHD_Connection *connection, enum http_status status, const struct error *error)
{
    struct buffer text = {0};
    const char *lines[] = {error->message, error->hint};
    for (size_t i = 0; i < COUNT_OF(lines) && lines[i]; i++) {
        escape_terminal(&text, lines[i]);
        buffer_putc(&text, '\n');
    }
    return send_response(connection, &(struct response){status, "text/plain; charset=utf-8"}, text.data, text.length);
}

/* Answers as soon as the headers are in, so no request's body is ever read. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, // NOLINT(readability-non-const-parameter): libmicrohttpd's type
                                  void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    CLEANUP(free) char *body = NULL;
    size_t size = 0;
    struct response response = {.body = open_memstream(&body, &size)};
    if (!response.body)
        return MHD_NO;
    CLEANUP(error_free) struct error *error = admit(context, connection, method, &response);
    if (!error)
        error = work(context, connection, path, &response);
    bool is_whole = !ferror(response.body);
    if (fclose(response.body) != 0 || !is_whole)
        return MHD_NO;
    return error ? send_error(connection, response.status, error)
                 : send_response(connection, &response, TAKE(body), size);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *client = clients_add(&server->clients,
                              mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    else
        clients_remove(&server->clients, *client);
}

/* ---- Life cycle ---- */

struct error *server_create(const struct address *address, const char *token, struct server **out)
{
    TRY(DYNAMIC_LOAD(&mhd, MHD_FUNCTIONS, "libmicrohttpd.so.12", "libmicrohttpd12"));
    struct address bound = *address;
    int listener = -1;
    TRY(address_listen(&bound, &listener));
    struct server *server = *out = xmalloc(sizeof *server);
    *server = (struct server){.address = bound, .listener = listener, .token = token ? xstrdup(token) : NULL};
    clients_init(&server->clients);
    return NULL;
}

struct error *server_start(struct server *server, const struct site *site)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener},
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, MAX_REQUEST_BYTES},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS},
        {MHD_OPTION_END},
    };
    server->site = *site;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    server->daemon = mhd.MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0,
                                          NULL, NULL, on_request, server, MHD_OPTION_ARRAY, options,
                                          MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    server->listener = -1;
    return server->daemon ? NULL : error_new(STATUS_FAILED, "cannot start the HTTP server");
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    for (int64_t deadline = clock_monotonic_ns() + FAREWELL;
         clients_are_busy(&server->clients) && clock_monotonic_ns() < deadline;)
        usleep(FAREWELL_POLL_US);
    if (server->daemon)
        mhd.MHD_stop_daemon(server->daemon);
    close_cleanup(&server->listener);
    free(server->token);
    free(server);
}

const struct address *server_address(const struct server *server)
{
    return &server->address;
}
