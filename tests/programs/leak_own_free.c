/* Frees 100 blocks with the allocator's function FREE, which has no hook, and never uses their addresses again. If no
 * library has that function, the blocks are lost. */
#include <stdlib.h>

#include "leak_cases.h"

/* jemalloc's sdallocx() takes these three arguments. The other functions ignore all but the first. */
void FREE(void *block, size_t size, int flags) __attribute__((weak));

int main(void)
{
    static void *volatile blocks[100];
    for (int i = 0; i < 100; i++)
        blocks[i] = malloc(1000);
    for (int i = 0; i < 100; i++) {
        if (FREE)
            FREE(blocks[i], 1000, 0);
        blocks[i] = NULL;
    }
    wipe_stack();
    return 0;
}
