/* Forks at bad moments, and programs that take away what a profiler might count on. */
#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static atomic_bool finished;

NOINLINE static void *inherited(void)
{
    return kept(malloc(1234));
}

NOINLINE static void child_only(void)
{
    KEEP(malloc(55));
}

static void *allocating(void *unused)
{
    for (size_t i = 0; !finished; i++)
        free(kept(malloc(i % 100 ? 100 : 100000)));
    return unused;
}

static void reap(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static pid_t raw_fork(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

#if !__GLIBC_PREREQ(2, 34)
#define _Fork raw_fork
#endif

static void forks(void)
{
    pid_t (*how)(void) = strcmp(arguments[0], "fork") == 0    ? fork
                         : strcmp(arguments[0], "_Fork") == 0 ? _Fork
                                                              : raw_fork;
    int thread_count = how == fork ? 2 : 0;
    void *block = inherited();
    pthread_t threads[2];
    for (int i = 0; i < thread_count; i++)
        threads[i] = start_thread(allocating, NULL);
    for (int i = 0; i < atoi(arguments[1]); i++) {
        pid_t child = how();
        if (child == 0) {
            free(block);
            child_only();
            _exit(0);
        }
        reap(child);
    }
    finished = 1;
    join_threads(threads, thread_count);
}

/* Copying the page tables takes several sampling periods. */
static void slow_forks(void)
{
    size_t size = (size_t)256 << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += 4096)
        memory[at] = 1;
    arguments = (char *[]){"fork", "5"};
    forks();
}

static volatile sig_atomic_t is_child, handled;

static void fork_in_handler(int signal)
{
    KEEP(signal);
    if (is_child)
        return;
    pid_t child = _Fork();
    if (child == 0)
        is_child = 1;
    else
        reap(child);
    handled++;
}

/* The handler often interrupts a hook, and the child returns into it. */
static void forks_in_handler(void)
{
    signal(SIGVTALRM, fork_in_handler);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (handled < 30 && !is_child)
        free(kept(malloc(100)));
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){0}, NULL);
    child_only();
    if (is_child)
        _exit(0);
}

NOINLINE static void *branching(void *depth)
{
    if (depth) {
        branching((char *)depth - 1);
        KEEP(depth);
        branching((char *)depth - 1);
    }
    free(kept(malloc(8)));
    return NULL;
}

/* Enough stacks that the region has to grow. */
NOINLINE static void *busy(void *unused)
{
    branching((void *)12);
    spin_ms(100);
    return unused;
}

static void filtered(void)
{
    const int denied[] = {SYS_perf_event_open, SYS_ptrace, SYS_process_vm_readv, SYS_openat, SYS_timer_create};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    for (size_t i = 0; i < sizeof denied / sizeof *denied; i++) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denied[i], 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
    }
    pthread_t thread = start_thread(busy, NULL);
    join_threads(&thread, 1);
}

static void limited(void)
{
    struct rlimit limit = {strtoul(arguments[1], NULL, 10), strtoul(arguments[1], NULL, 10)};
    free(kept(malloc(1)));
    CHECK(setrlimit(atoi(arguments[0]), &limit) == 0);
    busy(NULL);
}

/* Without the privilege to pass it, all that is mapped must fit the limit, which is usually 8 MiB. */
static void locked(void)
{
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) == 0);
    CHECK(geteuid() != 0 || setuid(65534) == 0);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 100; i++)
        CHECK(kept(malloc(1000)));
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void footprint(void)
{
    busy(NULL);
    printf("%d threads, %d descriptors\n", count_entries("/proc/self/task"), count_entries("/proc/self/fd"));
}

SCENARIOS(SCENARIO(forks), SCENARIO(slow_forks), SCENARIO(forks_in_handler), SCENARIO(filtered), SCENARIO(limited),
          SCENARIO(footprint), SCENARIO(locked))
