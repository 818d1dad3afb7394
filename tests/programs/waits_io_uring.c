/* Has io_uring do ten reads in a worker thread of the kernel's, which sleeps in between. It prints how long the worker
 * has lived at least, in nanoseconds, and exits with 77 where io_uring is not allowed. */
#include <fcntl.h>
#include <liburing.h>
#include <unistd.h>

#include "common.h"

enum {
    READS = 10,
    PAUSE_US = 60000,
};

int main(void)
{
    static char buffer[1 << 20];
    struct io_uring ring;
    int fd = open("/dev/zero", O_RDONLY);
    if (io_uring_queue_init(8, &ring, 0) != 0)
        return 77;
    for (int i = 0; i < READS; i++) {
        struct io_uring_sqe *request = io_uring_get_sqe(&ring);
        struct io_uring_cqe *done;
        io_uring_prep_read(request, fd, buffer, sizeof buffer, 0);
        request->flags |= IOSQE_ASYNC;
        CHECK(io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &done) == 0);
        io_uring_cqe_seen(&ring, done);
        usleep(PAUSE_US);
    }
    printf("%d000\n", READS * PAUSE_US);
}
