#include "runtime/channel.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "runtime/api/internal_command.h"
#include "runtime/environment.h"
#include "runtime/os/descriptors.h"
#include "runtime/os/lock.h"
#include "runtime/os/sys.h"
#include "runtime/os/text.h"

enum {
    SEND_TIMEOUT_SECONDS = 5,
    GOODBYE_TIMEOUT_SECONDS = 30,
};

static struct region_invitation invitation;
static bool invited;
static const char *only_patterns;

static int hex_digit(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool decode_invitation(const char *hex)
{
    if (!hex || strlen(hex) != 2 * sizeof invitation)
        return false;
    unsigned char *bytes = (unsigned char *)&invitation;
    for (size_t i = 0; i < sizeof invitation; i++) {
        int high = hex_digit(hex[2 * i]), low = hex_digit(hex[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[i] = (unsigned char)(high << 4 | low);
    }
    return invitation.version == REGION_VERSION && invitation.socket_name[sizeof invitation.socket_name - 1] == '\0';
}

/* Edits in place: the array is the one that main() receives. */
static void withdraw_from(char **environment)
{
    environment_remove(environment, REGION_INVITATION_VARIABLE);
    environment_remove(environment, REGION_ONLY_VARIABLE);
    char *preload = environment_get(environment, "LD_PRELOAD");
    char *others = preload ? strpbrk(preload, ": ") : NULL;
    if (others)
        memmove(preload, others + 1, strlen(others + 1) + 1);
    else
        environment_remove(environment, "LD_PRELOAD");
}

void channel_init(char **environment)
{
    invited = decode_invitation(environment_get(environment, REGION_INVITATION_VARIABLE));
    only_patterns = environment_get(environment, REGION_ONLY_VARIABLE);
    if (invited && !invitation.follow)
        withdraw_from(environment);
}

void channel_accept(const struct region_invitation *given, char **entry)
{
    static char variable[sizeof REGION_INVITATION_VARIABLE "=" + 2 * sizeof invitation];
    invitation = *given;
    invited = true;
    struct text text = text_in(variable, sizeof variable);
    text_add(&text, REGION_INVITATION_VARIABLE "=");
    for (const unsigned char *byte = (const unsigned char *)given; byte < (const unsigned char *)(given + 1); byte++) {
        text_add_hex(&text, *byte >> 4);
        text_add_hex(&text, *byte & 15);
    }
    *entry = variable;
}

const struct region_invitation *channel_invitation(void)
{
    return invited ? &invitation : NULL;
}

void channel_close(void)
{
    invited = false;
}

bool channel_reaches(char *const *environment)
{
    const char *preload = environment_get(environment, "LD_PRELOAD");
    return preload && strstr(preload, "libsonde") && environment_get(environment, REGION_INVITATION_VARIABLE);
}

bool channel_wants(const char *executable)
{
    if (!only_patterns)
        return true;
    const char *slash = strrchr(executable, '/');
    for (const char *pattern = only_patterns; *pattern;) {
        const char *end = strchrnul(pattern, '\n');
        if (glob_matches(pattern, end, executable) || (slash && glob_matches(pattern, end, slash + 1)))
            return true;
        pattern = *end ? end + 1 : end;
    }
    return false;
}

/* The address is abstract unless `prefix` makes a path of it. */
static long connect_to(int socket, const char *prefix, const char *suffix)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t skipped = *prefix ? 0 : 1;
    struct text name = text_in(address.sun_path + skipped, sizeof address.sun_path - 1);
    text_add(&name, prefix);
    text_add(&name, invitation.socket_name);
    text_add(&name, suffix);
    long result;
    do
        result = sys(connect, socket, &address, offsetof(struct sockaddr_un, sun_path) + 1 + name.length);
    while (result == -EINTR);
    return result;
}

static int connect_to_recorder(int socket, const char *suffix)
{
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    sys(setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);

    long result = connect_to(socket, "", suffix);
    if (result == -ECONNREFUSED)
        result = connect_to(socket, REGION_SOCKET_PATH_PREFIX, suffix);
    if (result < 0)
        return (int)result;

    /* Anyone can bind the name once the recorder is gone. In a user namespace its uid reads as the program's own. */
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    sys(getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.uid == invitation.recorder_uid || peer.uid == (uid_t)sys(geteuid) ? 0 : -EPERM;
}

static int send_with_descriptor(int socket, struct region_message *message, int fd)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec data = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        packet.msg_control = &control;
        packet.msg_controllen = sizeof control;
    }

    /* The kernel limits a user's descriptors in flight; the recorder is about to take some. */
    long result;
    unsigned rounds = 0;
    do
        result = sys(sendmsg, socket, &packet, MSG_NOSIGNAL);
    while ((result == -EINTR || result == -ETOOMANYREFS) && wait_a_little(&rounds));
    return result < 0 ? (int)result : 0;
}

int channel_ask(struct region_message *message, int fd)
{
    if (!invited)
        return -ENOTCONN;
    message->version = REGION_VERSION;
    memcpy(message->token, invitation.token, sizeof message->token);

    int socket = (int)sys_descriptor(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (socket < 0)
        return socket;
    int result = connect_to_recorder(socket, "");
    if (result == 0)
        result = send_with_descriptor(socket, message, fd);
    if (result < 0)
        sys(close, socket);
    return result < 0 ? result : socket;
}

int channel_send(struct region_message *message, int fd)
{
    int socket = channel_ask(message, fd);
    if (socket >= 0)
        sys(close, socket);
    return socket < 0 ? socket : 0;
}

static void await_recorder(void *unused)
{
    (void)unused;
    int socket = (int)sys_descriptor(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (socket < 0)
        return;
    if (connect_to_recorder(socket, REGION_GOODBYE_SUFFIX) == 0)
        wait_until_readable(socket, GOODBYE_TIMEOUT_SECONDS);
    sys(close, socket);
}

void channel_say_goodbye(void)
{
    if (invited && invitation.first_pid == sys(getpid))
        descriptors_run(await_recorder, NULL);
}
