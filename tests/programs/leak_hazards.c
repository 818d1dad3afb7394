/* Memory and situations that a leak scan must survive. Each scenario loses exactly one block of 1,000 bytes, unless it
 * says otherwise, and keeps others where they are hard to find. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "leak_cases.h"
#include "scenario.h"

enum {
    PAGE = 4096,
    INSTALL_GUARD = 102, /* MADV_GUARD_INSTALL */
    UNSUPPORTED = 77,
    NOBODY = 65534,
};

static void *volatile root;

NOINLINE static void lose(void)
{
    KEEP(malloc(1000));
}

/* The first argument says how much of /proc the scan can read: "all", "setuid" or "chroot". */
static void confine(void)
{
    bool is_chroot = strcmp(arguments[0], "chroot") == 0;
    if ((is_chroot && (chroot(".") || chdir("/"))) || (strcmp(arguments[0], "setuid") == 0 && setuid(NOBODY)))
        exit(UNSUPPORTED);
}

static void finish(void)
{
    confine();
    lose();
    wipe_stack();
}

static char *map_pages(size_t count)
{
    char *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* A reachable block of three pages, whose last page holds the only pointer to another block. */
NOINLINE static char *pages_in_block(void)
{
    char *block = aligned_alloc(PAGE, 3 * PAGE);
    memset(block, 0, 3 * PAGE);
    *(void **)(block + 2 * PAGE) = malloc(50);
    return root = block;
}

static void plain(void)
{
    pages_in_block();
    *(void **)map_pages(1) = malloc(60);
    finish();
}

static void guard_pages(void)
{
    char *pages = map_pages(3);
    *(void **)(pages + 2 * PAGE) = malloc(60);
    if (madvise(pages + PAGE, PAGE, INSTALL_GUARD) || madvise(pages_in_block() + PAGE, PAGE, INSTALL_GUARD))
        exit(UNSUPPORTED);
    finish();
}

static void truncated_file(void)
{
    int fd = memfd_create("short", 0);
    CHECK(ftruncate(fd, 3 * PAGE) == 0);
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    memset(pages, 1, 3 * PAGE);
    if (strcmp(arguments[0], "chroot") != 0) /* Only /proc shows the files that a program has mapped. */
        *(void **)pages = malloc(60);
    CHECK(mmap(pages_in_block() + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, PAGE) != MAP_FAILED);
    CHECK(ftruncate(fd, PAGE) == 0);
    finish();
}

static void protection_key(void)
{
    int key = pkey_alloc(0, 0);
    char *pages = map_pages(1), *block = pages_in_block();
    *(void **)pages = malloc(60);
    if (key < 0 || pkey_mprotect(pages, PAGE, PROT_READ | PROT_WRITE, key))
        exit(UNSUPPORTED);
    CHECK(pkey_mprotect(block + 2 * PAGE, PAGE, PROT_READ | PROT_WRITE, key) == 0);
    CHECK(pkey_set(key, PKEY_DISABLE_ACCESS) == 0);
    finish();
}

/* Nobody answers the faults, so a read of a missing page would wait for ever. */
static void userfault(void)
{
    int fd = (int)syscall(SYS_userfaultfd, 0);
    if (fd < 0 || ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}))
        exit(UNSUPPORTED);
    char *starts[] = {map_pages(3), pages_in_block()};
    *(void **)(starts[0] + 2 * PAGE) = malloc(60);
    for (int i = 0; i < 2; i++) {
        struct uffdio_register range = {{(uintptr_t)starts[i], 3 * PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
        CHECK(madvise(starts[i], 2 * PAGE, MADV_DONTNEED) == 0 && ioctl(fd, UFFDIO_REGISTER, &range) == 0);
    }
    finish();
}

static sem_t ready;

static void *hold_on_stack(void *unused)
{
    void *volatile block = malloc(70);
    sem_post(&ready);
    while (block)
        pause();
    return unused;
}

static void *end_at_once(void *unused)
{
    return unused;
}

/* Since glibc 2.42 the stack of a thread has a guard page inside its mapping, and a forked child's scan reads it all.
 */
static void worker_with_threads(void)
{
    pid_t child = fork();
    if (child == 0) {
        confine();
        pthread_t ended = start_thread(end_at_once, NULL);
        start_thread(hold_on_stack, NULL);
        sem_wait(&ready);
        join_threads(&ended, 1);
        lose();
        wipe_stack();
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status))
        exit(WEXITSTATUS(status));
}

enum {
    FLICKERING_PAGES = 2048
};

/* The scan cannot park this thread, so the pages come and go while it reads them. */
static void *flicker(void *pages)
{
    uint64_t all = ~UINT64_C(0);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    sem_post(&ready);
    for (int protection = PROT_NONE;; protection ^= PROT_READ) {
        mprotect(pages, FLICKERING_PAGES * PAGE, protection);
        usleep(protection ? 300 : 30);
    }
    return NULL;
}

static void flickering_mapping(void)
{
    start_thread(flicker, memset(map_pages(FLICKERING_PAGES), 1, FLICKERING_PAGES * PAGE));
    sem_wait(&ready);
    finish();
}

/* The program has run over the end of one block into the header of the next, which it never frees. */
static void overwritten_header(void)
{
    static char *volatile blocks[2];
    blocks[0] = malloc(2000);
    blocks[1] = malloc(2000);
    finish();
    memset(blocks[0], 0x40, malloc_usable_size(blocks[0]));
    *((volatile uintptr_t *)blocks[1] - 1) = UINT64_C(0x404040404041);
}

/* ---- Exec ---- */

NOINLINE static char **heap_arguments(const char *program)
{
    char **words = calloc(2, sizeof *words);
    words[0] = strdup(program);
    return words;
}

static void then_exec(void)
{
    finish();
    char **words = heap_arguments("true");
    execvp(words[0], words);
    abort();
}

/* The block is out of reach only while the exec is tried. Nothing is lost, and the process never exits. */
static void failed_exec(void)
{
    root = (void *)~(uintptr_t)malloc(1000);
    wipe_stack();
    execl("/", "folder", NULL);
    root = (void *)~(uintptr_t)root;
    raise(SIGKILL);
}

/* ---- Libraries that pass the hooks by. The second argument is the path of plugin.c's library. ---- */

NOINLINE static void trade_with(void *plugin)
{
    CHECK(plugin);
    void *(*swap)(void *) = (void *(*)(void *))dlsym(plugin, "plugin_swap");
    root = swap(malloc(100));
    *(void **)root = malloc(60);
}

static void deep_bound(void)
{
    trade_with(dlopen(arguments[1], RTLD_LAZY | RTLD_DEEPBIND));
    finish();
}

NOINLINE static void keep_in_other_heap(void)
{
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(libc);
    root = ((void *(*)(size_t))dlsym(libc, "malloc"))(100);
    *(void **)root = malloc(60);
}

static void other_namespace(void)
{
    keep_in_other_heap();
    finish();
}

/* This is how Python's ctypes frees a block. */
static void freed_through_handle(void)
{
    void (*own_free)(void *) = (void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "free");
    own_free(malloc(3000));
    finish();
}

/* No block is lost. The hooks cannot see the frees, and learn of them when an address comes back. */
static void unseen_frees(void)
{
    void (*direct_free)(void *) = (void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "__libc_free");
    for (int i = 0; i < 2000; i++)
        direct_free(malloc(100));
    wipe_stack();
}

SCENARIOS(SCENARIO(plain), SCENARIO(guard_pages), SCENARIO(truncated_file), SCENARIO(protection_key),
          SCENARIO(userfault), SCENARIO(worker_with_threads), SCENARIO(flickering_mapping),
          SCENARIO(overwritten_header), SCENARIO(then_exec), SCENARIO(failed_exec), SCENARIO(deep_bound),
          SCENARIO(other_namespace), SCENARIO(unseen_frees), SCENARIO(freed_through_handle))
