/* Threads wait in calls that the kernel does not restart, while the main thread has the process scanned again and
 * again. Prints how many calls failed with EINTR. With an argument, the process cannot read its threads' calls from
 * /proc. */
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "scenario.h"

enum {
    KINDS = 6
};

static atomic_long interrupted;
static sem_t never;

static int wait_once(intptr_t kind, int epoll, int socket)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    switch (kind) {
    case 0:
        return poll(NULL, 0, 1);
    case 1:
        return epoll_wait(epoll, &(struct epoll_event){0}, 1, 1);
    case 2:
        return nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    case 3:
        return select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = 1000});
    case 4:
        return sem_timedwait(&never, &until);
    default:
        return (int)recv(socket, &(char){0}, 1, 0);
    }
}

static void *wait_again_and_again(void *kind)
{
    int epoll = epoll_create1(0), ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval));
    if ((intptr_t)kind >= KINDS)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    for (;;)
        interrupted += wait_once((intptr_t)kind % KINDS, epoll, ends[0]) < 0 && errno == EINTR;
    return NULL;
}

int main(int argc, char **argv)
{
    (void)argv, (void)arguments;
    static void *volatile root;
    root = malloc(1);
    KEEP(root);
    for (intptr_t kind = 0; kind < 2 * KINDS; kind++)
        start_thread(wait_again_and_again, (void *)kind);
    if (argc > 1 && (chroot(".") || chdir("/")))
        return 77;
    /* With --leaks, an exec is preceded by a scan even if it then fails. */
    for (int i = 0; i < 20; i++) {
        usleep(3000);
        execl("/", "folder", NULL);
    }
    usleep(3000);
    printf("%ld\n", (long)interrupted);
    return 0;
}
