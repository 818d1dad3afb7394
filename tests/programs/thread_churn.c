/* thread_churn COUNT [free]: runs COUNT threads one after another. Each leaves one block of 10 bytes, and with `free`
 * the main thread frees them all at the end. Prints its own highest resident size in bytes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static void *leave_block(void *place)
{
    *(void *volatile *)place = malloc(10);
    return NULL;
}

int main(int argc, char **argv)
{
    size_t count = strtoul(argv[1], NULL, 10);
    void **blocks = calloc(count, sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, leave_block, &blocks[i]) != 0)
            return 1;
        pthread_join(thread, NULL);
    }
    for (size_t i = 0; argc > 2 && i < count; i++)
        free(blocks[i]);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld\n", usage.ru_maxrss * 1024);
    return 0;
}
