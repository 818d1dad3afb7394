/*
 * A server that keeps a cache, which stops growing when it is full, and an audit log, which never does. It runs for
 * the number of seconds in its argument, or for three.
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_ENTRIES = 300,
};

struct entry {
    struct entry *next;
    char text[4088];
};

struct shop {
    struct entry *cache;
    struct entry *audit_log;
    int cached;
};

static struct shop *shop;

static void add_entry(struct entry **list)
{
    struct entry *entry = malloc(sizeof *entry);
    if (!entry)
        exit(EXIT_FAILURE);
    memset(entry->text, 'x', sizeof entry->text);
    entry->next = *list;
    *list = entry;
}

static void cache_page(void)
{
    if (shop->cached < CACHE_ENTRIES) {
        add_entry(&shop->cache);
        shop->cached++;
    }
}

static void audit_request(void)
{
    add_entry(&shop->audit_log);
}

int main(int argc, char **argv)
{
    shop = calloc(1, sizeof *shop);
    if (!shop)
        return EXIT_FAILURE;
    time_t end = time(NULL) + (argc > 1 ? strtol(argv[1], NULL, 10) : 3);
    while (time(NULL) <= end) {
        cache_page();
        audit_request();
        usleep(2000);
    }
    return 0;
}
