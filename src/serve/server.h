/* The HTTP server: who may ask, and how much. routes.h has the answers. */
#pragma once

#include "serve/address.h"
#include "serve/routes.h"

struct server;

/* Takes the port, but starts no thread. With a `token`, which is copied, every request must bring it. */
struct error *server_create(const struct address *address, const char *token, struct server **out);

/* Answers requests from now on, on threads that take no signals. What `site` points to must outlive the server. */
struct error *server_start(struct server *server, const struct site *site);

/* End the feed first. Answers that are under way get a moment to finish. */
void server_destroy(struct server *server);

/* With the port that was really taken. */
const struct address *server_address(const struct server *server);
