#include "runtime/title.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "runtime/os/stack_bounds.h"
#include "runtime/records.h"

static const char *first_argument; /* NULL until it has been found */
static size_t room;                /* how many bytes may be read there */
static char at_start[REGION_MAX_TITLE];

/* The kernel puts the arguments at the top of the main stack, below the name of the executable. That memory is never
 * unmapped. A program may point program_invocation_name elsewhere, and then it is not followed. */
static void find_first_argument(void)
{
    uintptr_t name = (uintptr_t)program_invocation_name, end = getauxval(AT_EXECFN);
    if (name <= (uintptr_t)__libc_stack_end || name >= end)
        return;
    first_argument = program_invocation_name;
    room = end - name < sizeof at_start ? end - name : sizeof at_start;
}

void title_begin_image(void)
{
    if (!first_argument)
        find_first_argument();
    if (first_argument)
        memcpy(at_start, first_argument, room);
}

void title_at_exit(void)
{
    if (first_argument && strncmp(first_argument, at_start, room) != 0)
        record_text(REGION_PAGE_EVENTS, REGION_RECORD_TITLE, first_argument, strnlen(first_argument, room));
}
