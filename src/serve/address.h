/* Where the server listens, and which names mean this machine. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

struct address {
    struct sockaddr_storage socket;
    socklen_t size;
};

/* PORT is on loopback and :PORT on every interface; else HOST:PORT or [IPV6]:PORT. Port 0 is any free one. */
struct error *address_parse(const char *text, struct address *out);

bool address_is_loopback(const struct address *address);

/* Gives a listening socket, and puts its port into `address`. */
struct error *address_listen(struct address *address, int *fd);

/* HOST:PORT, for the caller to free. */
char *address_describe(const struct address *address);

/* Whether a Host header is localhost or a loopback address. No name is looked up: that is what a web page would use to
 * reach the server through a browser. Any port passes, since a tunnel changes it. */
bool host_header_is_local(const char *header);
