/* Renames the file argv[1] over its own executable at once, then allocates in a function called NAME. */
#include <stdio.h>
#include <stdlib.h>

void *volatile kept;

static __attribute__((noinline)) void NAME(void)
{
    kept = malloc(1234);
}

int main(int argc, char **argv)
{
    if (argc != 2 || rename(argv[1], argv[0]) != 0)
        return 1;
    NAME();
    return !kept;
}
