/* Abstract Unix sockets that keep message boundaries. Descriptors close on exec; a failure gives -1, with errno. */
#pragma once

#include <sys/socket.h>

/* The socket does not block. */
int local_socket_listen(const char *name);

/* Connecting, and each later send or receive, gives up after `timeout_seconds`. */
int local_socket_connect(const char *name, int timeout_seconds);

/* Who is at the other end, by the kernel's word. If that cannot be had, a pid of 0 and a uid that no one has. */
struct ucred local_socket_peer(int fd);
