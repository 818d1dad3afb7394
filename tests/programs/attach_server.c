/* Does what each line of stdin names, and answers with its pid. In between it sleeps, and allocates nothing. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common.h"

enum {
    BLOCKS = 1000,
    SPIN_MS = 200,
    MAZE_DEPTH = 14,
    LITTER_BLOCKS = 8192,
    LITTER_SIZE = 4096,
};

void *early[BLOCKS], *late[BLOCKS];
static char **arguments;

static NOINLINE void keep_early(void)
{
    for (int i = 0; i < BLOCKS; i++)
        KEEP(early[i] = malloc(100));
}

static NOINLINE void free_early(void)
{
    for (int i = 0; i < BLOCKS; i++)
        free(early[i]);
}

static NOINLINE void keep_late(void)
{
    for (int i = 0; i < BLOCKS; i++)
        KEEP(late[i] = malloc(30));
}

static NOINLINE void lose(void)
{
    for (int i = 0; i < BLOCKS; i++)
        KEEP(malloc(77));
}

static NOINLINE void spin_early(void)
{
    spin_ms(SPIN_MS);
}

static NOINLINE void spin_late(void)
{
    spin_ms(SPIN_MS);
}

static NOINLINE void *spin_beside(void *unused)
{
    spin_ms(SPIN_MS);
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, spin_beside, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Every allocation has a stack of its own, so the region must grow. */
static NOINLINE void maze(int depth)
{
    if (depth == 0) {
        KEEP(malloc(1));
        return;
    }
    maze(depth - 1);
    maze(depth - 1);
}

static void maze_and_exit(void)
{
    maze(MAZE_DEPTH);
    _exit(0);
}

/* The last block keeps the allocator from shrinking its heap by itself. */
static void litter(void)
{
    static void *blocks[LITTER_BLOCKS];
    for (int i = 0; i < LITTER_BLOCKS; i++)
        KEEP(memset(blocks[i] = malloc(LITTER_SIZE), 1, LITTER_SIZE));
    for (int i = 0; i < LITTER_BLOCKS - 1; i++)
        free(blocks[i]);
}

static void poke(void)
{
    void *block = malloc(1);
    KEEP(block);
    free(block);
}

static void exec_again(void)
{
    execv("/proc/self/exe", arguments);
}

static void exec_bare(void)
{
    unsetenv("LD_PRELOAD");
    exec_again();
}

static void go_on_in_child(void)
{
    if (fork() > 0) {
        wait(NULL);
        exit(0);
    }
}

static void end_main_thread(void)
{
    pthread_exit(NULL);
}

#define COMMAND(name)    \
    {                    \
#name "\n", name \
    }

static const struct {
    const char *line;
    void (*run)(void);
} commands[] = {
    COMMAND(keep_early),     COMMAND(free_early),      COMMAND(keep_late),
    COMMAND(lose),           COMMAND(spin_early),      COMMAND(spin_late),
    COMMAND(litter),         COMMAND(start_thread),    COMMAND(maze_and_exit),
    COMMAND(poke),           COMMAND(exec_again),      COMMAND(exec_bare),
    COMMAND(go_on_in_child), COMMAND(end_main_thread),
};

int main(int count, char **words)
{
    (void)count;
    arguments = words;
    for (;;) {
        char line[64];
        CHECK(write(STDOUT_FILENO, line, (size_t)snprintf(line, sizeof line, "%d\n", getpid())) > 0);
        ssize_t length = read(STDIN_FILENO, line, sizeof line - 1);
        CHECK(length >= 0);
        if (length == 0)
            return 0;
        line[length] = '\0';
        size_t i = 0;
        while (strcmp(commands[i].line, line) != 0)
            CHECK(++i < sizeof commands / sizeof *commands);
        commands[i].run();
    }
}
