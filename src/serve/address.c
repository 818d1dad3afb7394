#include "serve/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdint.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"

static bool is_port(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

/* Cuts HOST[:PORT] or [HOST][:PORT] in place. `*port` is NULL if there is none; the result is, if it is malformed. */
static char *split_host(char *text, char **port)
{
    bool is_bracketed = *text == '[';
    char *end = is_bracketed ? strchr(text, ']') : strchrnul(text, ':');
    if (!end)
        return NULL;
    char *rest = end + is_bracketed;
    if (*rest && (*rest != ':' || !is_port(rest + 1)))
        return NULL;
    *port = *rest ? rest + 1 : NULL;
    *end = '\0';
    return text + is_bracketed;
}

/* Returns getaddrinfo()'s code. */
static int resolve(const char *host, const char *port, int flags, struct address *out)
{
    struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    int code = getaddrinfo(strcasecmp(host, "localhost") == 0 ? "127.0.0.1" : host, port, &hints, &found);
    if (code)
        return code;
    *out = (struct address){.size = found->ai_addrlen};
    memcpy(&out->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

struct error *address_parse(const char *text, struct address *out)
{
    CLEANUP(free) char *copy = xstrdup(text);
    char *port = text_trim(copy);
    const char *host = is_port(port) ? "localhost" : split_host(port, &port);
    if (!host || !port)
        return error_hint(error_new(STATUS_USAGE, "'%s' is not an address to listen on", text),
                          "Write PORT, HOST:PORT or [IPV6]:PORT, with a port from 0 to 65535.");
    int code = resolve(*host ? host : "0.0.0.0", port, 0, out);
    return code ? error_new(STATUS_USAGE, "cannot listen on %s: %s", host, gai_strerror(code)) : NULL;
}

bool address_is_loopback(const struct address *address)
{
    if (address->socket.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&address->socket)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)&address->socket)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *address_describe(const struct address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo((const struct sockaddr *)&address->socket, address->size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xformat(address->socket.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

struct error *address_listen(struct address *address, int *fd)
{
    CLEANUP(free) char *name = address_describe(address);
    struct sockaddr *raw = (struct sockaddr *)&address->socket;
    CLEANUP(close) int listener = socket(raw->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, raw, address->size) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, raw, &address->size) != 0)
        return error_hint(error_errno(STATUS_FAILED, "cannot listen on %s", name),
                          "Choose another address with --listen; port 0 takes any free port.");
    *fd = TAKE_FD(listener);
    return NULL;
}

bool host_header_is_local(const char *header)
{
    CLEANUP(free) char *copy = xstrdup(header);
    char *port;
    const char *host = split_host(text_trim(copy), &port);
    struct address address;
    return host && resolve(host, "0", AI_NUMERICHOST, &address) == 0 && address_is_loopback(&address);
}
