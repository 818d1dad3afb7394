/* Heaps whose owners are known. The first argument chooses one; most are still there at exit. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sonde.h"

#define APART __attribute__((noinline, noipa))

struct node {
    struct node *next;
    char *text;
};

struct tree {
    struct tree *left, *right;
    long key;
};

struct shop {
    struct node *orders;
    struct {
        struct tree *by_key;
        char *name;
    } index;
    char *first_alias, *second_alias;
    union {
        struct node *as_node;
        struct tree *as_tree;
    } either;
};

struct shop *shop;
struct node *long_list;
void *left_owner, *right_owner;
__thread void *per_thread;
static void *volatile hidden;

static APART char *text_of(size_t size)
{
    return strcpy(calloc(1, size), "a secret of the program");
}

static APART struct node *list_of(long count, size_t text_size)
{
    struct node *head = NULL;
    while (count--) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){head, text_size ? text_of(text_size) : NULL};
        head = node;
    }
    return head;
}

static APART struct tree *tree_of(int depth)
{
    struct tree *tree = calloc(1, sizeof *tree);
    if (depth > 1)
        *tree = (struct tree){tree_of(depth - 1), tree_of(depth - 1), depth};
    return tree;
}

static pthread_barrier_t ready;

static APART void *hold_on_stack(void *unused)
{
    pthread_setname_np(pthread_self(), "keeper");
    char *volatile own = text_of(7008);
    struct node *volatile borrowed = shop->orders;
    pthread_barrier_wait(&ready);
    while (own && borrowed)
        pause();
    return unused;
}

static APART void fill(void)
{
    shop = calloc(1, sizeof *shop);
    shop->orders = list_of(100, 64);
    shop->index.by_key = tree_of(6);
    shop->index.name = text_of(304);
    shop->first_alias = shop->second_alias = text_of(512);
    shop->either.as_node = list_of(1, 32);
    left_owner = right_owner = text_of(1008);
    per_thread = text_of(2000);
    hidden = text_of(3008);
    *(void **)mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = text_of(4000);
    pthread_t thread;
    pthread_barrier_init(&ready, NULL, 2);
    pthread_create(&thread, NULL, hold_on_stack, NULL);
    pthread_barrier_wait(&ready);
}

/* The nodes of a list come from a pool that reports them, and their texts from malloc. */
static APART void fill_pool(void)
{
#ifdef WITH_LIBRARY
    struct node *pool = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (struct node *node = pool; node < pool + 10; node++) {
        sonde_note_alloc(node, sizeof *node);
        *node = (struct node){long_list, text_of(64)};
        long_list = node;
    }
#endif
}

/* A process answers requests only when it allocates. */
static void *keep_allocating(void *unused)
{
    for (;; usleep(2000)) {
        void *volatile block = malloc(16);
        free(block);
    }
    return unused;
}

/* Calls that have returned leave pointers on the stack, which the buffers of scanf() would show to a scan. */
static APART void clear_unused_stack(void)
{
    char unused[16384];
    explicit_bzero(unused, sizeof unused);
}

/* Each line of the input adds that many orders. */
static void serve(void)
{
    pthread_t thread;
    fill();
    pthread_create(&thread, NULL, keep_allocating, NULL);
    for (long count; printf("%d\n", getpid()), fflush(stdout), scanf("%ld", &count) == 1;) {
        struct node *added = list_of(count, 64), **end = &shop->orders;
        while (*end)
            end = &(*end)->next;
        *end = added;
        right_owner = left_owner = text_of(1008);
        clear_unused_stack();
    }
}

/* ---- A graph from the input. Each block has a function of its own, and so a step of its own. ---- */

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define ALL(X) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5)
#define DEFINE(n) static APART void make_##n(void ***out, size_t size) { *out = calloc(1, size); }
#define LIST(n) make_##n,
ALL(DEFINE)
static void (*const makers[])(void ***, size_t) = {ALL(LIST)};
/* clang-format on */

enum {
    BLOCKS = sizeof makers / sizeof *makers
};
void *root_0[BLOCKS], *root_1[BLOCKS], *root_2[BLOCKS];

/* Each line has a holder and a target. The holders after the blocks are the roots. */
static APART void read_graph(void)
{
    static void **nodes[BLOCKS + 3] = {[BLOCKS] = root_0, root_1, root_2};
    for (int i = 0; i < BLOCKS; i++)
        makers[i](&nodes[i], sizeof root_0 + 16 * i);
    for (int holder, target; scanf("%d %d", &holder, &target) == 2;)
        nodes[holder][target] = nodes[target] + target % 3;
    explicit_bzero(nodes, sizeof nodes);
}

int main(int argc, char **argv)
{
    const char *shape = argc > 1 ? argv[1] : "";
    if (!strcmp(shape, "list"))
        long_list = list_of(atol(argv[2]), 0);
    else if (!strcmp(shape, "graph"))
        read_graph();
    else if (!strcmp(shape, "serve"))
        serve();
    else if (!strcmp(shape, "pool"))
        fill_pool();
    else if (!strcmp(shape, "fork") && fork() > 0)
        wait(NULL);
    else
        fill();
    return 0;
}
