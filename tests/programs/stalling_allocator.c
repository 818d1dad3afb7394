/* A malloc that does not return while the file "stall" exists. It makes the file "stalled" once it is waiting. */
#include <fcntl.h>
#include <stddef.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    while (access("stall", F_OK) == 0) {
        close(creat("stalled", 0600));
        usleep(10000);
    }
    return __libc_malloc(size);
}
