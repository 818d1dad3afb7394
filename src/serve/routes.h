/* What the server answers at each path, apart from how HTTP carries it. */
#pragma once

#include "serve/feed.h"
#include "serve/push.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_INTERNAL_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
};

/* What is served. */
struct site {
    struct feed *feed;
    const struct pusher *pusher; /* may be NULL */
    bool without_source;
};

struct request {
    const char *path;
    const char *seconds, *debug, *process; /* query parameters; NULL if absent */
    int socket;                            /* the client's: a wait ends when it hangs up */
};

struct response {
    enum http_status status;
    const char *media_type;
    FILE *body;
};

/* Fills in a response whose body is open and empty. On an error, `status` says which, and the body is to be dropped.
 * It may wait for as long as the request asks. */
struct error *route(const struct site *site, const struct request *request, struct response *response);
