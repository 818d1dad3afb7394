/* Gives itself and two short-lived children titles, as nginx and PostgreSQL do. Its first child has none. After that,
 * each line of input becomes its title. Every process allocates, so that each has a row. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char *area;
static size_t area_size;
void *volatile kept;

static void set_title(const char *title)
{
    if (title) {
        memset(area, 0, area_size);
        snprintf(area, area_size, "%s", title);
    }
    kept = malloc(1);
}

static void start_child(const char *title)
{
    if (fork() == 0) {
        set_title(title);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv)
{
    area = argv[0];
    area_size = (size_t)(argv[argc - 1] + strlen(argv[argc - 1]) + 1 - area);
    start_child(NULL);
    set_title("shop: master");
    start_child("shop: worker 1   ");
    start_child("shop: worker 2");
    puts("ready");
    fflush(stdout);
    for (char line[64]; fgets(line, sizeof line, stdin);)
        set_title(strtok(line, "\n"));
    return 0;
}
