/* Frees from another thread: batches of blocks pass from a producer to a consumer.
 * usage: handoff PAIRS THREADS    With 1 thread, the producer frees each batch itself. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BATCH = 4096,
    BATCHES = 4,
};

static void *blocks[BATCHES][BATCH];
static sem_t filled, emptied;
static long rounds;

__attribute__((noinline)) static void produce(long round)
{
    sem_wait(&emptied);
    for (int i = 0; i < BATCH; i++)
        blocks[round % BATCHES][i] = malloc(16 + i % 100);
    sem_post(&filled);
}

__attribute__((noinline)) static void consume(long round)
{
    sem_wait(&filled);
    for (int i = 0; i < BATCH; i++)
        free(blocks[round % BATCHES][i]);
    sem_post(&emptied);
}

static void *consumer(void *unused)
{
    for (long round = 0; round < rounds; round++)
        consume(round);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int alone = atoi(argv[2]) == 1;
    rounds = atol(argv[1]) / BATCH + 1;
    sem_init(&filled, 0, 0);
    sem_init(&emptied, 0, BATCHES);

    pthread_t thread;
    if (!alone)
        pthread_create(&thread, NULL, consumer, NULL);
    for (long round = 0; round < rounds; round++) {
        produce(round);
        if (alone)
            consume(round);
    }
    if (!alone)
        pthread_join(thread, NULL);
    printf("%ld\n", rounds * BATCH);
}
