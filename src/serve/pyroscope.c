#include "serve/pyroscope.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/utsname.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/dynamic.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/vec.h"

/* curl.h wraps these two in macros that check their arguments, and call them directly. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

#define CURL_FUNCTIONS(X) \
    X(curl_easy_init)     \
    X(curl_easy_cleanup)  \
    X(curl_easy_setopt)   \
    X(curl_easy_perform)  \
    X(curl_easy_getinfo)  \
    X(curl_easy_strerror) \
    X(curl_slist_append)  \
    X(curl_slist_free_all)

static struct {
    CURL_FUNCTIONS(DYNAMIC_POINTER)
} curl;

enum {
    MAX_LABELS = 20, /* of Pyroscope's 30; it adds some of its own */
    MAX_KEY_BYTES = 1024,
    MAX_VALUE_BYTES = 2048,
    MAX_REPLY_BYTES = 300,
    REQUEST_SECONDS = 10,
};

struct label {
    char *key, *value;
};

struct pyroscope {
    char *url;     /* without /ingest */
    char *service; /* may be NULL */
    VEC(struct label) labels;
    CURL *handle;
    struct curl_slist *headers;
    struct buffer reply;
    char reason[CURL_ERROR_SIZE];
};

const char *push_result_name(enum push_result result)
{
    static const char *const names[PUSH_RESULTS] = {"accepted", "refused", "failed"};
    return names[result];
}

/* ---- Settings ---- */

#define KEY_PUNCTUATION "_."
#define SERVICE_PUNCTUATION "_.-/"

static bool is_name_character(char character, const char *punctuation)
{
    return isalnum((unsigned char)character) || strchr(punctuation, character);
}

static bool is_name(const char *text, const char *punctuation)
{
    size_t length = 0;
    while (text[length] && is_name_character(text[length], punctuation))
        length++;
    return length && length <= MAX_KEY_BYTES && !text[length];
}

static bool has_control_character(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text;
}

/* The URL is not repeated in an error, since it may hold a password. */
static struct error *set_url(struct pyroscope *client, const char *url)
{
    const char *host = strncasecmp(url, "http://", strlen("http://")) == 0     ? url + strlen("http://")
                       : strncasecmp(url, "https://", strlen("https://")) == 0 ? url + strlen("https://")
                                                                               : NULL;
    if (host && memchr(host, '@', strcspn(host, "/")))
        return error_hint(error_new(STATUS_USAGE, "the URL of --push must not hold credentials: anyone can see it"),
                          "Set SONDE_PUSH_USER and SONDE_PUSH_PASSWORD, or put them in the file of --push-config.");
    if (!host || !strcspn(host, "/:") || strpbrk(host, "?# ") || has_control_character(host))
        return error_hint(error_new(STATUS_USAGE, "--push needs the URL of a Pyroscope server, without a query"),
                          "Write it like http://localhost:4040.");
    char *base = client->url = xstrdup(url);
    while (text_ends_with(base, "/"))
        base[strlen(base) - 1] = '\0';
    if (text_ends_with(base + (host - url), "/ingest"))
        *strrchr(base, '/') = '\0';
    return NULL;
}

static void set_label(struct pyroscope *client, const char *key, const char *value)
{
    struct buffer valid = {0};
    utf8_repair(&valid, value);
    VEC_FOREACH (label, &client->labels) {
        if (text_equal(label->key, key)) {
            free(label->value);
            label->value = buffer_take(&valid);
            return;
        }
    }
    VEC_PUSH(&client->labels, (struct label){xstrdup(key), buffer_take(&valid)});
}

static struct error *add_label(struct pyroscope *client, char *pair)
{
    char *value = strchr(pair, '=');
    if (value)
        *value++ = '\0';
    const char *key = text_trim(pair);
    value = value ? text_trim(value) : NULL;
    if (!value && !*key)
        return NULL;
    if (!value || !is_name(key, KEY_PUNCTUATION) || isdigit((unsigned char)*key) || text_starts_with(key, "__") ||
        !*value || strlen(value) > MAX_VALUE_BYTES || strpbrk(value, "{}=") || has_control_character(value))
        return error_hint(error_new(STATUS_USAGE, "the label '%.64s' is not valid", key),
                          "Write KEY=VALUE. A key is a letter, then letters, digits, _ or dots; a value has up to "
                          "2,048 bytes, and none of { } = or a comma.");
    set_label(client, key, value);
    if (client->labels.count > MAX_LABELS)
        return error_new(STATUS_USAGE, "--push takes at most %d labels, with `host`", MAX_LABELS);
    return NULL;
}

static struct error *set_series(struct pyroscope *client, const struct pyroscope_settings *settings)
{
    if (settings->service && !is_name(settings->service, SERVICE_PUNCTUATION))
        return error_hint(error_new(STATUS_USAGE, "'%.64s' is not a name for a service", settings->service),
                          "Use letters, digits and _ . - /");
    client->service = settings->service ? xstrdup(settings->service) : NULL;
    struct utsname system = {0};
    if (uname(&system) == 0 && is_name(system.nodename, SERVICE_PUNCTUATION))
        set_label(client, "host", system.nodename);
    CLEANUP(free) char *labels = xstrdup(settings->labels ? settings->labels : "");
    for (char *rest = labels; rest;)
        TRY(add_label(client, strsep(&rest, ",")));
    return NULL;
}

static struct error *add_header(struct pyroscope *client, const char *start, const char *value, const char *what)
{
    if (!value)
        return NULL;
    if (has_control_character(value))
        return error_new(STATUS_USAGE, "the %s for --push has a line break or another control character", what);
    CLEANUP(free) char *line = xformat("%s%s", start, value);
    client->headers = curl.curl_slist_append(client->headers, line);
    return NULL;
}

static struct error *set_headers(struct pyroscope *client, const struct pyroscope_settings *settings)
{
    if (settings->token && (settings->user || settings->password))
        return error_new(STATUS_USAGE, "set SONDE_PUSH_TOKEN, or SONDE_PUSH_USER and SONDE_PUSH_PASSWORD, not both");
    if (!settings->user != !settings->password)
        return error_new(STATUS_USAGE, "SONDE_PUSH_USER and SONDE_PUSH_PASSWORD must be set together");
    client->headers = curl.curl_slist_append(client->headers, "Content-Type: application/octet-stream");
    client->headers = curl.curl_slist_append(client->headers, "Expect:");
    TRY(add_header(client, "X-Scope-OrgID: ", settings->tenant, "tenant"));
    TRY(add_header(client, "Authorization: Bearer ", settings->token, "token"));
    curl.curl_easy_setopt(client->handle, CURLOPT_HTTPHEADER, client->headers);
    curl.curl_easy_setopt(client->handle, CURLOPT_USERNAME, settings->user);
    curl.curl_easy_setopt(client->handle, CURLOPT_PASSWORD, settings->password);
    return NULL;
}

/* ---- Requests ---- Redirects are not followed, so credentials go to the given server alone. */

static size_t take_reply(const char *data, size_t size, size_t count, void *reply)
{
    buffer_append(reply, data, size * count);
    buffer_truncate(reply, MAX_REPLY_BYTES);
    return size * count;
}

static int is_past_deadline(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct pyroscope_upload *upload = context;
    return clock_monotonic_ns() > *upload->deadline;
}

static struct error *open_handle(struct pyroscope *client)
{
    TRY(DYNAMIC_LOAD(&curl, CURL_FUNCTIONS, "libcurl.so.4", "libcurl4"));
    CURL *handle = client->handle = curl.curl_easy_init();
    if (!handle)
        return error_new(STATUS_FAILED, "cannot start libcurl");
    curl.curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(handle, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
    curl.curl_easy_setopt(handle, CURLOPT_USERAGENT, "sonde/" SONDE_VERSION);
    curl.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, client->reason);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_reply);
    curl.curl_easy_setopt(handle, CURLOPT_WRITEDATA, &client->reply);
    curl.curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
    curl.curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    if (!getenv("no_proxy") && !getenv("NO_PROXY"))
        curl.curl_easy_setopt(handle, CURLOPT_NOPROXY, "localhost,127.0.0.1,::1");
    return NULL;
}

struct error *pyroscope_create(const struct pyroscope_settings *settings, struct pyroscope **out)
{
    CLEANUP(pyroscope_destroy) struct pyroscope *client = xcalloc(1, sizeof *client);
    TRY(set_url(client, settings->url));
    TRY(set_series(client, settings));
    TRY(open_handle(client));
    TRY(set_headers(client, settings));
    *out = TAKE(client);
    return NULL;
}

void pyroscope_destroy(struct pyroscope *client)
{
    if (!client)
        return;
    if (client->handle) {
        curl.curl_easy_cleanup(client->handle);
        curl.curl_slist_free_all(client->headers);
    }
    VEC_FOREACH (label, &client->labels) {
        free(label->key);
        free(label->value);
    }
    vec_deinit(&client->labels);
    buffer_deinit(&client->reply);
    free(client->service);
    free(client->url);
    free(client);
}

const char *pyroscope_url(const struct pyroscope *client)
{
    return client->url;
}

/* As SERVICE{KEY=VALUE,...}. */
static void put_series(struct buffer *name, const struct pyroscope *client, const char *program)
{
    for (const char *at = client->service ? client->service : *program ? program : "unknown"; *at; at++)
        buffer_putc(name, (char)(is_name_character(*at, SERVICE_PUNCTUATION) ? *at : '_'));
    buffer_putc(name, '{');
    VEC_FOREACH (label, &client->labels)
        buffer_printf(name, "%s%s=%s", label == client->labels.items ? "" : ",", label->key, label->value);
    buffer_putc(name, '}');
}

static char *ingest_url(const struct pyroscope *client, const struct pyroscope_upload *upload)
{
    CLEANUP(buffer_deinit) struct buffer name = {0};
    put_series(&name, client, upload->program);
    struct buffer url = {0};
    buffer_printf(&url, "%s/ingest?format=pprof&spyName=sonde&from=%" PRId64 "&until=%" PRId64 "&name=", client->url,
                  upload->from / NS_PER_SECOND, (upload->until + NS_PER_SECOND - 1) / NS_PER_SECOND);
    for (const unsigned char *at = (const unsigned char *)name.data; *at; at++)
        buffer_printf(&url, isalnum(*at) ? "%c" : "%%%02X", *at);
    return buffer_take(&url);
}

static enum push_result result_of(long status)
{
    enum {
        TIMED_OUT = 408,
        UNPROCESSABLE = 422,
        TOO_MANY_REQUESTS = 429,
    };
    if (status / 100 == 2)
        return PUSH_ACCEPTED;
    if (status == UNPROCESSABLE)
        return PUSH_UNCLEAR;
    return status / 100 == 5 || status == TIMED_OUT || status == TOO_MANY_REQUESTS ? PUSH_FAILED : PUSH_REFUSED;
}

struct error *pyroscope_send(struct pyroscope *client, const struct pyroscope_upload *upload, enum push_result *result)
{
    CLEANUP(free) char *url = ingest_url(client, upload);
    buffer_clear(&client->reply);
    curl.curl_easy_setopt(client->handle, CURLOPT_URL, url);
    curl.curl_easy_setopt(client->handle, CURLOPT_POSTFIELDS, upload->data);
    curl.curl_easy_setopt(client->handle, CURLOPT_POSTFIELDSIZE, (long)upload->size);
    curl.curl_easy_setopt(client->handle, CURLOPT_XFERINFODATA, upload);
    CURLcode code = curl.curl_easy_perform(client->handle);
    *result = PUSH_FAILED;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_new(STATUS_FAILED, "it did not answer in time");
    if (code != CURLE_OK)
        return error_new(STATUS_FAILED, "%s", *client->reason ? client->reason : curl.curl_easy_strerror(code));
    long status = 0;
    curl.curl_easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
    *result = result_of(status);
    if (*result == PUSH_ACCEPTED)
        return NULL;
    return error_new(STATUS_FAILED, "it answered %ld %s", status,
                     client->reply.data ? text_trim(client->reply.data) : "without a reason");
}
