#include "serve/clients.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/alloc.h"

void clients_init(struct clients *clients)
{
    *clients = (struct clients){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&clients->list);
}

static void set_state(struct clients *clients, struct client *client, enum client_state state)
{
    clients->counts[client->state]--;
    clients->counts[state]++;
    client->state = state;
}

/* One that has yet to ask goes before one that is slow to take its answer. */
static void cut_oldest(struct clients *clients)
{
    enum client_state victim = clients->counts[CLIENT_READING] ? CLIENT_READING : CLIENT_SENDING;
    for (struct client *client = TAILQ_FIRST(&clients->list); client; client = TAILQ_NEXT(client, link)) {
        if (client->state == victim) {
            shutdown(client->socket, SHUT_RDWR);
            set_state(clients, client, CLIENT_CUT);
            return;
        }
    }
}

struct client *clients_add(struct clients *clients, int socket)
{
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){.socket = fcntl(socket, F_DUPFD_CLOEXEC, 0), .state = CLIENT_READING};
    pthread_mutex_lock(&clients->lock);
    const unsigned *counts = clients->counts;
    if (counts[CLIENT_READING] + counts[CLIENT_WORKING] + counts[CLIENT_SENDING] >= CLIENTS_MAX_OPEN)
        cut_oldest(clients);
    TAILQ_INSERT_TAIL(&clients->list, client, link);
    clients->counts[CLIENT_READING]++;
    pthread_mutex_unlock(&clients->lock);
    return client;
}

void clients_remove(struct clients *clients, struct client *client)
{
    pthread_mutex_lock(&clients->lock);
    TAILQ_REMOVE(&clients->list, client, link);
    clients->counts[client->state]--;
    pthread_mutex_unlock(&clients->lock);
    close_cleanup(&client->socket);
    free(client);
}

bool clients_begin_work(struct clients *clients, struct client *client)
{
    pthread_mutex_lock(&clients->lock);
    bool has_room = client->state != CLIENT_CUT && clients->counts[CLIENT_WORKING] < CLIENTS_MAX_WORKING;
    if (has_room)
        set_state(clients, client, CLIENT_WORKING);
    pthread_mutex_unlock(&clients->lock);
    return has_room;
}

void clients_end_work(struct clients *clients, struct client *client)
{
    pthread_mutex_lock(&clients->lock);
    set_state(clients, client, CLIENT_SENDING);
    pthread_mutex_unlock(&clients->lock);
}

bool clients_are_busy(struct clients *clients)
{
    pthread_mutex_lock(&clients->lock);
    bool are_busy = clients->counts[CLIENT_WORKING] || clients->counts[CLIENT_SENDING];
    pthread_mutex_unlock(&clients->lock);
    return are_busy;
}
