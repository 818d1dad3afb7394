/* Moves its code to anonymous memory at the same address, as loaders do to get huge pages. Then it says so, and waits
 * in rest() until its input ends. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char _init[], etext[];

static __attribute__((noinline)) int rest(void)
{
    char byte;
    usleep(300000);
    return read(STDIN_FILENO, &byte, 1) < 0;
}

int main(void)
{
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t start = (uintptr_t)_init / page * page;
    size_t size = ((uintptr_t)etext + page - 1) / page * page - start;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, (void *)start, size);
    mprotect(copy, size, PROT_READ | PROT_EXEC);
    if (mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, start) == MAP_FAILED)
        return 1;
    if (write(STDOUT_FILENO, "moved\n", 6) != 6)
        return 1;
    return rest() ? 2 : 0;
}
