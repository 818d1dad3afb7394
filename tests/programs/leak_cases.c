/* Each case holds or loses blocks in one way; test_leaks.py has the answers. */
#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "leak_cases.h"

struct node {
    struct node *next, *other;
    char payload[16];
};

static void *volatile global;
static __thread void *volatile in_tls;
static sem_t ready;

NOINLINE static void *hold(size_t size)
{
    void *block = calloc(1, size);
    KEEP(block);
    return block;
}

NOINLINE static void lose(size_t size)
{
    KEEP(calloc(1, size));
}

NOINLINE static struct node *make_list(long length)
{
    struct node *head = NULL;
    while (length--) {
        struct node *node = calloc(1, sizeof *node);
        node->next = head;
        head = node;
    }
    return head;
}

static void start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    while (sem_wait(&ready) != 0)
        continue;
}

/* ---- One thread ---- */

static void prints(void)
{
    setlocale(LC_ALL, "C.UTF-8");
    printf("%d\n", localtime(&(time_t){0})->tm_year > 0);
}

static void simple(void)
{
    lose(100);
}

static void list(void)
{
    KEEP(make_list(10));
}

NOINLINE static void cycle(void)
{
    struct node *head = make_list(3);
    head->next->next->next = head;
    KEEP(head);
}

NOINLINE static void self_pointer(void)
{
    struct node *node = make_list(1);
    node->next = node;
    KEEP(node);
}

NOINLINE static void diamond(void)
{
    struct node *top = make_list(3), *side = make_list(1);
    top->other = side;
    side->next = top->next->next;
    KEEP(top);
}

static void interior(void)
{
    static void *volatile last_word;
    global = (char *)hold(64) + 63;
    last_word = (char *)hold(24) + 16;
    KEEP(last_word);
}

static void past_the_end(void)
{
    global = (char *)hold(48) + 48;
}

static void unaligned(void)
{
    static _Alignas(8) char bytes[24];
    void *block = hold(40);
    memcpy(bytes + 3, &block, sizeof block);
    KEEP(bytes);
}

/* glibc's pointer to the top chunk lies inside the last of these. */
static void next_header(void)
{
    lose(1000);
    void *freed = hold(2000);
    lose(5000);
    free(freed);
    lose(4008);
}

static void sizes(void)
{
    global = malloc(0);
    lose(1 << 20);
    KEEP(aligned_alloc(4096, 4096));
    KEEP(strdup("lost"));
}

static void reallocated(void)
{
    void *block = hold(10);
    for (size_t size = 100; size <= 1000000; size *= 10)
        block = realloc(block, size);
    KEEP(block);
}

static void held_by_freed(void)
{
    struct node *head = make_list(1);
    head->other = hold(77);
    KEEP(head);
    free(head);
}

/* The new block is the freed one again, and the program never writes to it. */
static void recycled(void)
{
    void **freed = hold(200);
    freed[10] = hold(78);
    KEEP(freed);
    free(freed);
    global = malloc(200);
}

static void in_slack(void)
{
    void **array = global = hold(sizeof *array);
    array[malloc_usable_size(array) / sizeof *array - 1] = hold(79);
}

/* A random graph, some of whose nodes are freed. It prints how many blocks no root leads to. */
static void graph(void)
{
    enum {
        NODES = 3000,
        ROOTS = 20
    };
    static struct node *nodes[NODES], *volatile roots[ROOTS];
    static int edges[NODES][2], is_reached[NODES], pending[2 * NODES + ROOTS];
    int count = 0, lost = 0;
    srand((unsigned)atoi(getenv("SEED")));
    for (int i = 0; i < NODES; i++) {
        nodes[i] = hold(rand() % 50 ? sizeof(struct node) + (size_t)rand() % 300 : (size_t)rand() % 300000 + 32);
        if (i > 0 && rand() % 4 == 0) {
            int freed = rand() % i;
            free(nodes[freed]);
            nodes[freed] = NULL;
        }
    }
    for (int i = 0; i < NODES; i++) {
        edges[i][0] = rand() % NODES;
        edges[i][1] = rand() % 2 ? rand() % NODES : i;
        if (nodes[i])
            *nodes[i] = (struct node){nodes[edges[i][0]], nodes[edges[i][1]], ""};
    }
    for (int i = 0; i < ROOTS; i++)
        roots[i] = nodes[pending[count++] = rand() % NODES];
    while (count) {
        int i = pending[--count];
        if (nodes[i] && !is_reached[i]++) {
            pending[count++] = edges[i][0];
            pending[count++] = edges[i][1];
        }
    }
    for (int i = 0; i < NODES; i++)
        lost += nodes[i] && !is_reached[i];
    memset(nodes, 0, sizeof nodes);
    KEEP(nodes);
    KEEP(roots[0]);
    printf("%d\n", lost);
}

static void tls(void)
{
    pthread_key_t keys[40];
    for (int i = 0; i < 40; i++)
        pthread_key_create(&keys[i], NULL);
    pthread_setspecific(keys[0], hold(11));
    pthread_setspecific(keys[39], hold(12));
    in_tls = hold(13);
    lose(14);
}

static void environment(void)
{
    CHECK(putenv(strdup("PATH=/nowhere")) == 0);
}

static void exits_deep(void)
{
    void *volatile local = hold(21);
    lose(22);
    wipe_stack();
    exit(local == NULL);
}

static void exit_on_signal(int signal)
{
    (void)signal;
    exit(0); /* NOLINT(bugprone-signal-handler) */
}

static void exits_in_handler(void)
{
    void *volatile local = hold(23);
    lose(24);
    wipe_stack();
    signal(SIGTERM, exit_on_signal);
    raise(SIGTERM);
    KEEP(local);
}

static void free_global(void)
{
    free(global);
}

static void freed_at_exit(void)
{
    atexit(free_global);
    global = hold(31);
}

static void plugin(void)
{
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin_hold"))();
    lose(41);
}

static void unloaded_plugin(void)
{
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin_hold_globally"))();
    dlclose(library);
}

static void mapped(void)
{
    size_t size = (size_t)1 << 30;
    void **pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    pages[size / sizeof *pages / 2] = hold(51);
}

static void protected_page(void)
{
    void **page = global = aligned_alloc(getpagesize(), getpagesize());
    page[5] = hold(61);
    CHECK(mprotect(page, getpagesize(), PROT_NONE) == 0);
    lose(62);
}

static void exit_from_fiber(void)
{
    void *volatile local = hold(71);
    exit(local == NULL);
}

static void fiber(void)
{
    static ucontext_t context;
    void *volatile local = hold(72);
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = hold(256 * 1024), .ss_size = 256 * 1024};
    makecontext(&context, exit_from_fiber, 0);
    setcontext(&context);
    KEEP(local);
}

/* The child's first block is held only by one that it inherited. */
static void forked(void)
{
    struct node *inherited = global = make_list(1);
    if (fork() == 0) {
        inherited->next = hold(81);
        lose(82);
        wipe_stack();
        exit(0);
    }
    wait(NULL);
}

static void killed(void)
{
    global = hold(4 << 20);
    raise(SIGKILL);
}

static void fails(void)
{
    lose(100);
    wipe_stack();
    exit(3);
}

static void many(void)
{
    long count = atol(getenv("BLOCKS"));
    global = make_list(count / 2);
    KEEP(make_list(count / 2));
}

NOINLINE static void known_leak(void)
{
    struct node *head = hold(sizeof *head);
    head->next = global;
    global = NULL;
    KEEP(head);
}

/* Only known_leak's own block has that function in its stack. */
static void suppressible(void)
{
    global = make_list(4);
    known_leak();
    lose(100);
}

/* ---- Threads ---- */

static void *hold_on_stack(void *argument)
{
    void *volatile local = hold(91);
    in_tls = hold(92);
    sem_post(&ready);
    for (;;)
        pause();
    return local ? argument : NULL;
}

static void parked(void)
{
    start(hold_on_stack, NULL);
    lose(94);
}

static void thread_argument(void)
{
    start(hold_on_stack, hold(93));
}

static void *hold_in_register(void *unused)
{
    uintptr_t hidden = ~(uintptr_t)hold(95);
    wipe_stack();
    __asm__ volatile("" : "+r"(hidden));
    uintptr_t pointer = ~hidden;
    KEEP(pointer);
    sem_post(&ready);
    for (;;)
        KEEP(pointer);
    return unused;
}

static void in_register(void)
{
    start(hold_in_register, NULL);
}

static void *lose_in_tls(void *unused)
{
    in_tls = hold(96);
    return unused;
}

static void ended_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, lose_in_tls, NULL);
    pthread_join(thread, NULL);
}

static void *churn(void *unused)
{
    sem_post(&ready);
    for (size_t round = 0;; round++) {
        struct node *volatile head = make_list(1);
        head->next = hold(16 + round % 3000);
        head = realloc(head, 64 + round % 5000);
        free(head->next);
        free(head);
    }
    return unused;
}

static void busy_threads(void)
{
    for (int i = 0; i < 4; i++)
        start(churn, NULL);
    lose(97);
}

static void *exit_last(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    lose(98);
    wipe_stack();
    exit(0);
}

static void main_ends_first(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exit_last, (void *)pthread_self());
    pthread_exit(NULL);
}

static void *block_every_signal(void *unused)
{
    void *volatile local = hold(99);
    uint64_t all = UINT64_MAX;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    sem_post(&ready);
    pause();
    return local ? unused : NULL;
}

static void silent(void)
{
    start(block_every_signal, NULL);
}

static void *sleep_in_call(void *which)
{
    struct epoll_event event;
    int epoll = epoll_create1(0);
    sem_t never;
    sem_init(&never, 0, 0);
    sem_post(&ready);
    switch ((intptr_t)which) {
    case 0:
        poll(NULL, 0, 1000000);
        break;
    case 1:
        nanosleep(&(struct timespec){.tv_sec = 1000}, NULL);
        break;
    case 2:
        epoll_wait(epoll, &event, 1, -1);
        break;
    case 3:
        sem_timedwait(&never, &(struct timespec){.tv_sec = time(NULL) + 1000});
        break;
    default:
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    }
    fprintf(stderr, "call %d returned: %s\n", (int)(intptr_t)which, strerror(errno));
    _exit(9);
}

/* stdio is flushed after the scan, which gives the sleepers time to show any EINTR. */
static ssize_t slow_write(void *cookie, const char *bytes, size_t size)
{
    (void)cookie, (void)bytes;
    usleep(50000);
    return (ssize_t)size;
}

static void sleepers(void)
{
    for (intptr_t which = 0; which < 5; which++)
        start(sleep_in_call, (void *)which);
    usleep(20000);
    fputs("x", fopencookie(NULL, "w", (cookie_io_functions_t){.write = slow_write}));
}

static void *free_argument(void *argument)
{
    free(argument);
    return NULL;
}

static void just_started(void)
{
    for (int i = 0; i < 20; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, free_argument, hold(101));
    }
}

int main(int argc, char **argv)
{
#define CASE(name)  \
    {               \
#name, name \
    }
    static const struct leak_case cases[] = {
        CASE(prints),
        CASE(simple),
        CASE(list),
        CASE(cycle),
        CASE(self_pointer),
        CASE(diamond),
        CASE(interior),
        CASE(past_the_end),
        CASE(unaligned),
        CASE(next_header),
        CASE(sizes),
        CASE(reallocated),
        CASE(held_by_freed),
        CASE(recycled),
        CASE(in_slack),
        CASE(graph),
        CASE(tls),
        CASE(environment),
        CASE(exits_deep),
        CASE(exits_in_handler),
        CASE(freed_at_exit),
        CASE(plugin),
        CASE(unloaded_plugin),
        CASE(mapped),
        CASE(protected_page),
        CASE(fiber),
        CASE(forked),
        CASE(killed),
        CASE(fails),
        CASE(many),
        CASE(suppressible),
        CASE(parked),
        CASE(thread_argument),
        CASE(in_register),
        CASE(ended_thread),
        CASE(busy_threads),
        CASE(main_ends_first),
        CASE(silent),
        CASE(sleepers),
        CASE(just_started),
        {NULL, NULL},
    };
    sem_init(&ready, 0, 0);
    return run_case(cases, argc, argv);
}
