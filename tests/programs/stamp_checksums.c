/* Gives a recording new checksums after it was edited on purpose. usage: stamp_checksums FILE */
#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "store/checksum.h"

int main(int argc, char **argv)
{
    int fd = argc == 2 ? open(argv[1], O_RDWR) : -1;
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        err(1, "open");
    void *bytes = mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        err(1, "mmap");
    checksums_stamp_all(bytes, (size_t)file.st_size);
    return 0;
}
