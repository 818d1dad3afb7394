#include "serve/routes.h"

#include "base/clock.h"
#include "base/text.h"
#include "serve/metrics.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROFILE_TYPE "application/octet-stream"

enum {
    DEFAULT_SECONDS = 30,
    MAX_SECONDS = 3600,
};

/* One request on its way to an answer. */
struct exchange {
    const struct site *site;
    const struct request *request;
    struct response *response;
    struct feed_profile profile;
};

static struct error *fail(const struct exchange *exchange, enum http_status status, struct error *error)
{
    if (error)
        exchange->response->status = status;
    return error;
}

/* Brings the recording up to this moment. A finished one would pass old figures off as current. */
static struct error *catch_up(const struct exchange *exchange, bool accepts_finished, int64_t *latest)
{
    struct feed *feed = exchange->site->feed;
    bool is_finished;
    TRY(fail(exchange, HTTP_UNAVAILABLE, feed_catch_up(feed, feed_now(feed), latest, &is_finished)));
    if (is_finished && !accepts_finished)
        return fail(exchange, HTTP_UNAVAILABLE, error_new(STATUS_FAILED, "the recording has ended"));
    return NULL;
}

/* ---- Profiles ---- */

static struct error *check_recorded(const struct recording *recording, void *context)
{
    const struct exchange *exchange = context;
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    struct error *error = filter_create(recording, &(struct selection){.process = exchange->request->process}, &filter);
    return fail(exchange, HTTP_NOT_FOUND, error ? error : filter_require(filter, exchange->profile.metric));
}

static struct error *write_profile(const struct recording *recording, void *context)
{
    const struct exchange *exchange = context;
    return feed_write_pprof(recording, &exchange->profile, exchange->response->body);
}

/* Of the next `seconds`, or with 0 of everything so far. If the program ends sooner, so does the profile. */
static struct error *serve_profile(struct exchange *exchange, long seconds)
{
    struct feed *feed = exchange->site->feed;
    struct feed_profile *profile = &exchange->profile;
    if (seconds > MAX_SECONDS)
        return fail(exchange, HTTP_BAD_REQUEST, error_new(STATUS_USAGE, "seconds may be at most %d", MAX_SECONDS));
    TRY(catch_up(exchange, false, &profile->until));
    TRY(feed_read(feed, check_recorded, exchange));
    if (seconds) {
        profile->since = profile->until;
        if (!feed_sleep_until(feed, profile->since + seconds * NS_PER_SECOND, exchange->request->socket))
            return fail(exchange, HTTP_BAD_REQUEST, error_new(STATUS_FAILED, "the client hung up"));
        TRY(catch_up(exchange, true, &profile->until));
    }
    return feed_read(feed, write_profile, exchange);
}

/* 0 unless the text is a positive whole number. */
static long positive_number(const char *text)
{
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : 0;
    return number > 0 && !*end ? number : 0;
}

static struct error *serve_time(struct exchange *exchange)
{
    long seconds = positive_number(exchange->request->seconds);
    return serve_profile(exchange, seconds ? seconds : DEFAULT_SECONDS);
}

static struct error *serve_heap(struct exchange *exchange)
{
    const struct request *request = exchange->request;
    long seconds = positive_number(request->seconds);
    if (!seconds && request->seconds && *request->seconds)
        return fail(exchange, HTTP_BAD_REQUEST, error_new(STATUS_USAGE, "seconds must be a positive whole number"));
    if (positive_number(request->debug))
        return fail(exchange, HTTP_BAD_REQUEST,
                    error_hint(error_new(STATUS_USAGE, "profiles have no text form here"),
                               "Leave out debug, and read the profile with: go tool pprof -traces URL"));
    /* Labels would make a running total grow with every thread that ever ran. */
    exchange->profile.options =
        (struct pprof_options){.is_delta = seconds, .is_snapshot = !seconds, .merges_threads = true};
    return serve_profile(exchange, seconds);
}

/* ---- Pages ---- */

static struct error *write_report(const struct recording *recording, void *context)
{
    const struct exchange *exchange = context;
    struct export_request request = {
        recording, &(struct selection){.process = exchange->request->process, .shape = recording_shape(recording)},
        recording_default_metric(recording), exchange->site->without_source};
    CLEANUP(filter_destroy) struct filter *filter = NULL;
    TRY(fail(exchange, HTTP_NOT_FOUND, filter_create(recording, request.selection, &filter)));
    return export_html(&request, exchange->response->body);
}

static struct error *serve_report(struct exchange *exchange)
{
    TRY(catch_up(exchange, true, &(int64_t){0}));
    return feed_read(exchange->site->feed, write_report, exchange);
}

static struct error *write_metrics(const struct recording *recording, void *context)
{
    const struct exchange *exchange = context;
    return metrics_write(recording, exchange->site->pusher, exchange->response->body);
}

static struct error *serve_metrics(struct exchange *exchange)
{
    TRY(catch_up(exchange, false, &(int64_t){0}));
    return feed_read(exchange->site->feed, write_metrics, exchange);
}

static struct error *serve_index(struct exchange *exchange);

static const struct route {
    const char *path, *media_type;
    struct error *(*serve)(struct exchange *exchange);
    const char *meaning; /* NULL keeps it out of the index */
    enum metric metric;
} routes[] = {
    {"/", "text/html; charset=utf-8", serve_report, "The report of everything so far"},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", serve_metrics, "Counters for Prometheus"},
    {"/debug/pprof/profile", PROFILE_TYPE, serve_time, "CPU time of the next ?seconds=N (30)", METRIC_CPU},
    {"/debug/pprof/wall", PROFILE_TYPE, serve_time, "Likewise, with waiting; needs --wall", METRIC_WALL},
    {"/debug/pprof/heap", PROFILE_TYPE, serve_heap, "Live memory; with ?seconds=N, its change", METRIC_LIVE},
    {"/debug/pprof/allocs", PROFILE_TYPE, serve_heap, "Allocations so far, or of the next ?seconds=N",
     METRIC_ALLOCATED},
    {"/debug/pprof/", PLAIN_TEXT, serve_index},
    {"/debug/pprof", PLAIN_TEXT, serve_index},
};

static struct error *serve_index(struct exchange *exchange)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++)
        if (route->meaning)
            fprintf(exchange->response->body, "%-22s%s\n", route->path, route->meaning);
    return NULL;
}

struct error *route(const struct site *site, const struct request *request, struct response *response)
{
    struct exchange exchange = {site, request, response, {.process = request->process}};
    for (const struct route *known = routes; known < routes + COUNT_OF(routes); known++) {
        if (!text_equal(request->path, known->path))
            continue;
        response->status = HTTP_INTERNAL_ERROR;
        response->media_type = known->media_type;
        exchange.profile.metric = known->metric;
        TRY(known->serve(&exchange));
        response->status = HTTP_OK;
        return NULL;
    }
    return fail(&exchange, HTTP_NOT_FOUND,
                error_hint(error_new(STATUS_USAGE, "no such page or profile"), "/debug/pprof/ lists what there is."));
}
