/*
 * Loads many records and then frees all but one in fifty. The survivors are spread over the whole heap, so the
 * allocator cannot give the rest back, and the process stays large.
 */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RECORDS = 100000,
    RECORD_SIZE = 1000,
};

static char *records[RECORDS];

static void load_records(void)
{
    for (int i = 0; i < RECORDS; i++) {
        records[i] = malloc(RECORD_SIZE);
        if (!records[i])
            exit(EXIT_FAILURE);
        memset(records[i], 'x', RECORD_SIZE);
    }
}

static void drop_most_records(void)
{
    for (int i = 0; i < RECORDS; i++) {
        if (i % 50 != 49) {
            free(records[i]);
            records[i] = NULL;
        }
    }
}

int main(void)
{
    load_records();
    sleep(1);
    drop_most_records();
    sleep(2);
    return 0;
}
