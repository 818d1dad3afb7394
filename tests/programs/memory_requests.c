/* Posts requests to its own mailbox, as a controller would from outside, while other threads work and sleep. */
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "leak_cases.h"
#include "region/layout.h"

static void *volatile kept[20000];
static _Atomic int stopping;

static struct region_header *find_header(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    struct region_header *found = NULL;
    for (char line[512]; !found && fgets(line, sizeof line, maps);) {
        struct region_header *header = (struct region_header *)strtoul(line, NULL, 16);
        if (strstr(line, "/memfd:sonde") && header->magic == REGION_MAGIC)
            found = header;
    }
    fclose(maps);
    CHECK(found);
    return found;
}

static void request(enum region_memory_request kind)
{
    struct region_header *header = find_header();
    uint32_t served = header->memory.served[kind];
    header->memory.requests |= 1U << kind;
    header->gate |= REGION_GATE_ATTENTION;
    while (header->memory.served[kind] == served) {
        void *block = malloc(1);
        KEEP(block);
        free(block);
        usleep(100);
    }
}

NOINLINE static void lose(size_t size)
{
    KEEP(calloc(1, size));
}

static void *work(void *unused)
{
    while (!stopping) {
        void *volatile block = realloc(calloc(1, 40), 4000);
        free(block);
    }
    return unused;
}

static void *wait_for_pipe(void *fd)
{
    CHECK(poll(&(struct pollfd){*(int *)fd, POLLIN, 0}, 1, 1000000) == 1);
    return NULL;
}

static void scans(void)
{
    int ends[2];
    pthread_t threads[3];
    CHECK(pipe(ends) == 0);
    pthread_create(&threads[0], NULL, wait_for_pipe, &ends[0]);
    pthread_create(&threads[1], NULL, work, NULL);
    pthread_create(&threads[2], NULL, work, NULL);
    for (int round = 0; round < 5; round++) {
        lose(1000);
        wipe_stack();
        request(REGION_REQUEST_SCAN);
    }
    stopping = 1;
    CHECK(write(ends[1], "", 1) == 1);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static void listing(void)
{
    kept[0] = malloc(777);
    lose(888);
    request(REGION_REQUEST_LIST);
}

static long resident_pages(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%*d %ld", &pages) == 1);
    fclose(statm);
    return pages;
}

static void trim(void)
{
    for (int i = 0; i < 20000; i++)
        kept[i] = memset(malloc(1024), 1, 1024);
    for (int i = 0; i < 20000; i++)
        if (i % 100 != 99)
            free(kept[i]);
    long before = resident_pages();
    request(REGION_REQUEST_TRIM);
    CHECK(find_header()->memory.trim_supported);
    printf("%ld\n", (before - resident_pages()) * getpagesize());
}

int main(int argc, char **argv)
{
    static const struct leak_case cases[] = {{"scans", scans}, {"listing", listing}, {"trim", trim}, {NULL, NULL}};
    return run_case(cases, argc, argv);
}
