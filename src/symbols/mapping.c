#include "symbols/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"

/* The SIGBUS handler may walk this list at any moment, so its entries are reused and never freed. */
struct mapping {
    struct mapping *next;
    struct mapping *next_free;
    void *_Atomic start; /* NULL while unused; set after `size` */
    size_t size;
    atomic_bool lost;
};

static struct mapping *_Atomic all_mappings;
static struct mapping *free_mappings;
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction previous_action;

static bool replace_with_zeros(uintptr_t address)
{
    for (struct mapping *mapping = all_mappings; mapping; mapping = mapping->next) {
        void *start = mapping->start;
        if (!start || address - (uintptr_t)start >= mapping->size)
            continue;
        mapping->lost = true;
        return mmap(start, mapping->size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    }
    return false;
}

static void on_sigbus(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (info->si_code != BUS_ADRERR || !replace_with_zeros((uintptr_t)info->si_addr)) {
        sigaction(number, &previous_action, NULL);
        raise(number);
    }
    errno = saved_errno;
}

static void install_handler(void)
{
    struct sigaction action = {.sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigaction old;
    if (sigaction(SIGBUS, &action, &old) == 0 && old.sa_sigaction != on_sigbus)
        previous_action = old;
}

static struct mapping *register_mapping(void *start, size_t size)
{
    pthread_mutex_lock(&registry_lock);
    install_handler();
    struct mapping *mapping = free_mappings;
    if (mapping) {
        free_mappings = mapping->next_free;
    } else {
        mapping = xcalloc(1, sizeof *mapping);
        mapping->next = all_mappings;
        all_mappings = mapping;
    }
    mapping->size = size;
    mapping->lost = false;
    mapping->start = start;
    pthread_mutex_unlock(&registry_lock);
    return mapping;
}

/* Maps one anonymous page and the file directly after it. The caller may write a header, called the preface, at the end
 * of that page. */
static void *map_after_preface(int fd, size_t size)
{
    size_t page = (size_t)getpagesize();
    char *room = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return MAP_FAILED;
    void *start = mmap(room + page, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0);
    if (start != MAP_FAILED && mprotect(room, page, PROT_READ | PROT_WRITE) == 0)
        return start;
    munmap(room, page + size);
    return MAP_FAILED;
}

struct mapping *mapping_open(const char *path, struct stat *status)
{
    /* Only regular files are opened. Paths come from the profiled program, and merely opening a device or a FIFO can
     * have effects. */
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    void *start = MAP_FAILED;
    if (fstat(fd, status) == 0 && S_ISREG(status->st_mode))
        start = map_after_preface(fd, (size_t)status->st_size);
    close(fd);
    return start == MAP_FAILED ? NULL : register_mapping(start, (size_t)status->st_size);
}

void mapping_close(struct mapping *mapping)
{
    if (!mapping)
        return;
    size_t page = (size_t)getpagesize();
    munmap((char *)atomic_exchange(&mapping->start, NULL) - page, page + mapping->size);
    pthread_mutex_lock(&registry_lock);
    mapping->next_free = free_mappings;
    free_mappings = mapping;
    pthread_mutex_unlock(&registry_lock);
}

struct bytes mapping_bytes(const struct mapping *mapping)
{
    return (struct bytes){mapping->start, mapping->size};
}

void *mapping_preface(struct mapping *mapping)
{
    return (char *)mapping->start - MAPPING_PREFACE_SIZE;
}

bool mapping_is_lost(const struct mapping *mapping)
{
    const volatile uint8_t *start = mapping->start;
    (void)start[mapping->size - 1]; /* faults if the file is now shorter */
    return mapping->lost;
}
