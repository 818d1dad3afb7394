/* greet() forgets each user that it makes, and with it the user's name. The greeting is never freed either, but a
 * variable still points to it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct user {
    char *name;
    long visits;
};

static char *greeting;

static struct user *make_user(const char *name)
{
    struct user *user = calloc(1, sizeof *user);
    if (!user)
        exit(EXIT_FAILURE);
    user->name = strdup(name);
    return user;
}

static void greet(const char *name)
{
    struct user *user = make_user(name);
    printf("%s, %s\n", greeting, user->name);
}

int main(void)
{
    greeting = strdup("Hello");
    for (int i = 0; i < 3; i++)
        greet("world");
    return 0;
}
