/*
 * What `make demo` profiles: a small log analyser with two everyday faults.
 *
 *   - A hot spot: find_visitor() searches a list, where a hash table belongs.
 *   - A leak: handle_line() forgets the request when its status is an error.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINES = 100000,
    VISITORS = 4000,
};

struct request {
    char address[16];
    char path[104];
    int status;
};

struct visitor {
    struct visitor *next;
    char address[16];
    long requests;
};

static struct visitor *visitors;

/* Stands in for a log file. */
static void read_line(char *line, size_t size)
{
    int visitor = rand() % VISITORS, status = rand() % 20 ? 200 : 404;
    snprintf(line, size, "10.0.%d.%d /articles/%d %d", visitor / 256, visitor % 256, rand() % 1000, status);
}

static struct request *parse_request(const char *line)
{
    struct request *request = malloc(sizeof *request);
    if (!request || sscanf(line, "%15s %103s %d", request->address, request->path, &request->status) != 3)
        exit(EXIT_FAILURE);
    return request;
}

static struct visitor *find_visitor(const char *address)
{
    for (struct visitor *visitor = visitors; visitor; visitor = visitor->next)
        if (strcmp(visitor->address, address) == 0)
            return visitor;
    return NULL;
}

static struct visitor *add_visitor(const char *address)
{
    struct visitor *visitor = calloc(1, sizeof *visitor);
    if (!visitor)
        exit(EXIT_FAILURE);
    strcpy(visitor->address, address);
    visitor->next = visitors;
    return visitors = visitor;
}

static bool handle_line(const char *line)
{
    struct request *request = parse_request(line);
    struct visitor *visitor = find_visitor(request->address);
    if (!visitor)
        visitor = add_visitor(request->address);
    visitor->requests++;
    if (request->status >= 400)
        return false;
    free(request);
    return true;
}

int main(void)
{
    int errors = 0;
    for (int i = 0; i < LINES; i++) {
        char line[160];
        read_line(line, sizeof line);
        errors += !handle_line(line);
    }
    printf("%d requests, of which %d failed\n", LINES, errors);
    return 0;
}
