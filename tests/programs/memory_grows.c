/* Two threads allocate small blocks and free none. The program then prints the kernel's high-water mark, in bytes. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *grow(void *list)
{
    for (int i = 0; i < 1000000; i++) {
        void **block = memset(malloc(72), 1, 72);
        *block = list;
        list = block;
    }
    return list;
}

int main(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, grow, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%ld\n", atol(line + 6) * 1024);
}
