/* Unix sockets that keep message boundaries. A name is abstract unless it starts with a slash, which makes it a path.
 * Descriptors close on exec, and a failure gives -1 with errno set. */
#pragma once

#include <sys/socket.h>

/* The socket does not block. */
int local_socket_listen(const char *name);

/* Connecting, and each later send or receive, gives up after `timeout_seconds`. */
int local_socket_connect(const char *name, int timeout_seconds);

/* Who is at the other end, by the kernel's word. If that cannot be had, a pid of 0 and a uid that no one has. */
struct ucred local_socket_peer(int fd);
