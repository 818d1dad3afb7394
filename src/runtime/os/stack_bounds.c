#include "runtime/os/stack_bounds.h"

#include <sys/resource.h>

#include "runtime/os/proc.h"
#include "runtime/os/sys.h"

/* The kernel keeps 128 MiB below the main stack free of other mappings, so a program may raise its limit that far. */
#define LEAST_MAIN_STACK ((uintptr_t)120 << 20)
#define MOST_MAIN_STACK ((uintptr_t)2 << 30)

struct address_range stack_bounds_planned(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    if (!attributes) {
        pthread_attr_init(&defaults);
        attributes = &defaults;
    }
    /* glibc stores the stack's end, and gives that less the size as its start even when it is NULL. A wrong plan is
     * noticed by stack_bounds_current(). */
    void *start = NULL;
    size_t given_size = 0, size = 0;
    pthread_attr_getstack(attributes, &start, &given_size);
    pthread_attr_getstacksize(attributes, &size);
    return (struct address_range){(uintptr_t)start + given_size ? (uintptr_t)start + given_size - size : 0, size};
}

static struct address_range main_stack(void)
{
    struct rlimit limit = {0};
    sys(prlimit64, 0, RLIMIT_STACK, 0, &limit);
    uintptr_t size = limit.rlim_cur < LEAST_MAIN_STACK ? LEAST_MAIN_STACK : limit.rlim_cur;
    if (size > MOST_MAIN_STACK)
        size = MOST_MAIN_STACK;
    uintptr_t end = (uintptr_t)__libc_stack_end;
    return size < end ? (struct address_range){end - size, size} : (struct address_range){0, end};
}

/* glibc puts the descriptor of any thread but the first at the top of its stack. Each answer is checked against the
 * stack pointer, so where that does not hold the bounds are empty, and walks ask the kernel about each page. */
struct address_range stack_bounds_current(struct address_range planned, uintptr_t sp)
{
    uintptr_t top = (uintptr_t)pthread_self();
    uintptr_t start = planned.start ? planned.start : round_up(top, REGION_PAGE_SIZE) - planned.size;
    if (planned.size && start <= sp && sp < top && top - start <= planned.size)
        return (struct address_range){start, top - start};

    struct address_range first = main_stack();
    if (sys(gettid) == sys(getpid) && range_holds(first, sp))
        return first;
    struct proc_mapping mapping;
    if (proc_find_mapping(sp, &mapping, NULL, 0) && sp < top && top < mapping.end)
        return (struct address_range){mapping.start, top - mapping.start};
    return (struct address_range){0};
}
