/* The server's open connections, and the rules that keep slow or idle ones from shutting others out. Thread-safe. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

enum {
    CLIENTS_MAX_WORKING = 16, /* requests being answered at once */
    CLIENTS_MAX_OPEN = 48,    /* past this, the oldest connection that is not being worked for is cut */
};

enum client_state {
    CLIENT_READING, /* its request has not all arrived */
    CLIENT_WORKING,
    CLIENT_SENDING,
    CLIENT_CUT,
};

struct client {
    int socket; /* a descriptor of its own */
    enum client_state state;
    TAILQ_ENTRY(client) link;
};

struct clients {
    pthread_mutex_t lock;
    TAILQ_HEAD(, client) list; /* oldest first */
    unsigned counts[CLIENT_CUT + 1];
};

void clients_init(struct clients *clients);

struct client *clients_add(struct clients *clients, int socket);
void clients_remove(struct clients *clients, struct client *client);

/* False if too many requests are being answered already. */
bool clients_begin_work(struct clients *clients, struct client *client);
void clients_end_work(struct clients *clients, struct client *client);

/* Whether any answer is being made or sent. */
bool clients_are_busy(struct clients *clients);
