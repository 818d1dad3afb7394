#include "record/patch/plan_server.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/thread.h"
#include "record/patch/plan_cache.h"
#include "record/trace/function_plans.h"
#include "region/plans.h"

enum {
    SEND_TIMEOUT_SECONDS = 5
};

struct request {
    int connection, file;
};

struct plan_server {
    struct plan_cache *cache;
    struct function_plans *functions; /* NULL unless functions are traced */
    int requests[2];                  /* This is a pipe of struct request. */
    pthread_t thread;
};

static void answer(struct plan_cache *cache, struct request request)
{
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    setsockopt(request.connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    CLEANUP(free) struct region_allocator_plan *plan = xmalloc(sizeof *plan);
    struct bytes plans = plan_cache_get(cache, request.file);
    while (bytes_copy(plans, 0, plan, offsetof(struct region_allocator_plan, entries))) {
        struct bytes message = bytes_slice(plans, 0, region_allocator_plan_size(plan));
        if (!message.data || send(request.connection, message.data, message.size, MSG_NOSIGNAL) < 0)
            break;
        plans = bytes_from(plans, message.size);
    }
}

/* SIGBUS must reach the thread that reads a file which is cut short. See symbols/mapping.h. */
static bool send_message(const void *message, size_t size, void *connection)
{
    return send(*(int *)connection, message, size, MSG_NOSIGNAL) >= 0;
}

static void *serve(void *argument)
{
    struct plan_server *server = argument;
    sigset_t bus;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus, NULL);
    for (struct request request; read(server->requests[0], &request, sizeof request) == sizeof request;) {
        answer(server->cache, request);
        if (server->functions)
            function_plans_deliver(server->functions, request.file, send_message, &request.connection);
        shutdown(request.connection, SHUT_RDWR);
        close(request.connection);
        close(request.file);
    }
    return NULL;
}

struct plan_server *plan_server_create(const struct record_settings *settings)
{
    CLEANUP(free) struct plan_server *server = xmalloc(sizeof *server);
    if (pipe2(server->requests, O_CLOEXEC) != 0)
        return NULL;
    server->functions = settings->trace.functions;
    /* The program is waiting, so no server is asked for debug files. */
    server->cache = plan_cache_create(
        &(struct symbols_options){.debug_dirs = settings->debug_dirs, .debug_dir_count = settings->debug_dir_count});
    if (thread_start(&server->thread, serve, server))
        return TAKE(server);
    plan_cache_destroy(server->cache);
    close(server->requests[0]);
    close(server->requests[1]);
    return NULL;
}

void plan_server_destroy(struct plan_server *server)
{
    if (!server)
        return;
    close(server->requests[1]);
    pthread_join(server->thread, NULL);
    close(server->requests[0]);
    plan_cache_destroy(server->cache);
    free(server);
}

void plan_server_ask(struct plan_server *server, int connection, int file)
{
    struct request request = {fcntl(connection, F_DUPFD_CLOEXEC, 0), fcntl(file, F_DUPFD_CLOEXEC, 0)};
    if (request.connection < 0 || request.file < 0 || write(server->requests[1], &request, sizeof request) < 0) {
        close_cleanup(&request.connection);
        close_cleanup(&request.file);
    }
}
