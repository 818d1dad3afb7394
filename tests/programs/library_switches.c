/* Switches the library on and off, and dumps what it counted. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "library.h"

static void *held[100];

static NOINLINE void hold(int first, int count, size_t size)
{
    for (int i = first; i < first + count; i++)
        held[i] = malloc(size);
}

static void queries(void)
{
    errno = EDOM;
    CHECK(sonde_cpu_rate() == 0 && sonde_heap_interval() == 0 && sonde_leaks_at_exit_enabled() == 0);
    CHECK(sonde_cpu_stop() == 0 && sonde_heap_stop() == 0 && counters().allocs == -1);
    CHECK(sonde_dump("none", "folded", "cpu") == -ENODATA && sonde_dump_leaks(NULL, SONDE_DUMP_LIVE) == -ENODATA);
    CHECK(sonde_cpu_start(10001) == -EINVAL && sonde_heap_start(SIZE_MAX) == -EINVAL);
    CHECK(sonde_cpu_start(0) == 0 && sonde_cpu_rate() == 250 && sonde_cpu_start(99) == 0 && sonde_cpu_rate() == 99);
    CHECK(sonde_heap_start(0) == 0 && sonde_heap_interval() == 512 * 1024);
    CHECK(sonde_leaks_at_exit(7) == 0 && sonde_leaks_at_exit_enabled() == 1 && sonde_heap_interval() == 1);
    CHECK(sonde_dump_leaks(NULL, 0) == -ENOTSUP && sonde_dump_leaks(NULL, 4) == -EINVAL);
    CHECK(sonde_reset() == 0 && sonde_cpu_rate() == 99 && sonde_leaks_at_exit(0) == 0 && sonde_heap_interval() == 1);
    CHECK(sonde_dump(NULL, NULL, NULL) == -EINVAL && sonde_dump("none", "pdf", NULL) == -EINVAL);
    CHECK(sonde_dump("none", NULL, "speed") == -EINVAL && sonde_dump("none", NULL, "calls") == -ENODATA);
    CHECK(sonde_dump("no/such/folder", NULL, NULL) == -ENOENT && sonde_dump(".", NULL, NULL) == -EISDIR);
    CHECK(errno == EDOM && access("none", F_OK) != 0);
}

static sem_t go;

static NOINLINE void *early_thread(void *unused)
{
    sem_wait(&go);
    spin_ms(300);
    hold(0, 10, 1000);
    return unused;
}

static NOINLINE void after_the_stop(void)
{
    spin_ms(50);
    hold(10, 10, 1000);
}

static void start_and_stop(void)
{
    sem_init(&go, 0, 0);
    pthread_t thread = start_thread(early_thread, NULL);
    CHECK(sonde_cpu_start(0) == 0 && sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    sem_post(&go);
    join_threads(&thread, 1);
    CHECK(sonde_cpu_stop() == 0 && sonde_heap_stop() == 0);
    after_the_stop();
    for (int i = 0; i < 7; i++)
        free(held[i]);
    dump("cpu", NULL);
    dump("live", "live");
    dump("allocs", "allocs");
}

static NOINLINE void before_the_reset(void)
{
    hold(0, 10, 1000);
}

static NOINLINE void after_the_reset(void)
{
    hold(10, 5, 200);
}

static void reset(void)
{
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    before_the_reset();
    dump("before", "live");
    CHECK(sonde_reset() == 0);
    after_the_reset();
    free(held[0]);
    struct sonde_snapshot now = counters();
    CHECK(now.allocs == 5 && now.frees == 0 && now.live == 1000 && now.peak == 1000 && now.is_estimate == 0);
    dump("after", "live");
    CHECK(sonde_heap_stop() == 0 && sonde_cpu_stop() == 0 && sonde_reset() == 0);
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    hold(20, 1, 77);
    dump("last", "live");
}

static void cycles(void)
{
    atomic_bool stop = false;
    pthread_t threads[] = {start_thread(churn, &stop), start_thread(churn, &stop), start_thread(churn, &stop)};
    for (int i = 0; i < 10000; i++) {
        CHECK(sonde_heap_start(i % 3 ? SONDE_HEAP_EXACT : 4096) == 0 && sonde_cpu_start(i % 500 ? 0 : 2000) == 0);
        if (i % 50 == 0)
            usleep(100);
        if (i % 2500 == 1)
            CHECK(sonde_reset() == 0);
        CHECK(sonde_cpu_stop() == 0 && sonde_heap_stop() == 0);
    }
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    while (counters().allocs < 1000)
        usleep(100);
    CHECK(sonde_heap_stop() == 0);
    stop = true;
    join_threads(threads, 3);
    CHECK(counters().live == 0 && counters().live_blocks == 0);
    CHECK(sonde_dump("cycles.sonde", NULL, NULL) == 0);
}

static void *switch_and_dump(void *number)
{
    char name[] = {(char)('a' + (uintptr_t)number), '\0'};
    for (int i = 0; i < 200; i++)
        CHECK(sonde_cpu_start(0) == 0 && sonde_heap_start(1) == 0 && counters().cpu_hz == 250);
    dump(name, "allocs");
    CHECK(sonde_reset() == 0 && sonde_dump_leaks(name, SONDE_DUMP_LIVE) >= 0);
    return NULL;
}

static void many_callers(void)
{
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        threads[i] = start_thread(switch_and_dump, (void *)i);
    join_threads(threads, 4);
}

static void forks(void)
{
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    before_the_reset();
    pid_t pid = fork();
    if (pid == 0) {
        CHECK(sonde_heap_interval() == 1);
        after_the_reset();
        dump("child", "live");
        _exit(0);
    }
    check_child(pid);
    dump("parent", "live");
}

static void formats(void)
{
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    hold(0, 10, 1000);
    for (char **path = arguments; *path; path++)
        CHECK(sonde_dump(*path, NULL, "live") == 0);
}

static volatile sig_atomic_t child_signals;

static void on_child(int signal)
{
    (void)signal;
    child_signals++;
}

static void *wait_for_any(void *stop)
{
    while (!*(atomic_bool *)stop) {
        CHECK(wait(NULL) == -1 && errno == ECHILD);
        usleep(200);
    }
    return NULL;
}

static void unseen(void)
{
    int lowest = dup(0);
    close(lowest);
    signal(SIGCHLD, on_child);
    atomic_bool stop = false;
    pthread_t waiter = start_thread(wait_for_any, &stop);
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    dump("first", "allocs");
    signal(SIGCHLD, SIG_IGN);
    dump("second", "allocs");
    stop = true;
    join_threads(&waiter, 1);
    CHECK(child_signals == 0 && dup(0) == lowest);
}

/* It has closed everything, and no longer lets anyone look into it. */
static void hardened(void)
{
    int out = fcntl(1, F_DUPFD, 100);
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 && clearenv() == 0);
    for (int fd = 0; fd < 100; fd++)
        close(fd);
    hold(0, 10, 1000);
    dump("live", "live");
    dup2(out, 1);
}

static void *short_thread(void *unused)
{
    for (int i = 0; i < 100; i++)
        free(kept(malloc(10)));
    return unused;
}

static void snapshot(void)
{
    CHECK(sonde_heap_start(strtoul(arguments[0], NULL, 10)) == 0);
    struct sonde_snapshot before = counters(), after = {.size = 8};
    for (int i = 0; i < 50; i++) {
        pthread_t thread = start_thread(short_thread, NULL);
        join_threads(&thread, 1);
    }
    hold(0, 1, 8 << 20);
    memset(held[0], 1, 8 << 20);
    CHECK(sonde_snapshot_take(&after, 0) == -EINVAL);
    after.size = sizeof after;
    CHECK(sonde_snapshot_take(&after, 0) == 0);
    /* libc allocates once for the first thread, and keeps that with its stack. */
    CHECK(after.allocs - before.allocs == 5002 && after.frees - before.frees == 5000);

    char text[2048], cut[10];
    int length = sonde_snapshot_json(&after, text, sizeof text);
    CHECK(length == (int)strlen(text) && sonde_snapshot_json(&after, NULL, 0) == length);
    CHECK(sonde_snapshot_json(&after, cut, sizeof cut) == length && strlen(cut) == 9 && strncmp(cut, text, 9) == 0);
    puts(text);
}

static NOINLINE void lose(int count)
{
    for (int i = 0; i < count; i++)
        KEEP(malloc(123));
}

static void leaks(void)
{
    /* In a static program, the unwinder of gcc 13 and later has allocated before main(). */
    int before = sonde_dump_leaks("live.txt", SONDE_DUMP_LIVE);
    CHECK(before >= 0);
    hold(0, 10, 1000);
    lose(3);
    CHECK(sonde_dump_leaks("lost.txt", 0) == 3);
    lose(2);
    CHECK(sonde_dump_leaks("lost.json", SONDE_DUMP_JSON) == 5);
    CHECK(sonde_heap_stop() == 0 && sonde_dump_leaks("live.txt", SONDE_DUMP_LIVE) == before + 15);
}

static void leaks_at_exit(void)
{
    CHECK(sonde_leaks_at_exit(1) == 0);
    hold(0, 10, 1000);
    lose(atoi(arguments[0]));
}

static void no_command(void)
{
    struct sonde_snapshot now = {.size = sizeof now};
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0 && sonde_dump("none", NULL, NULL) == -ENOEXEC);
    CHECK(sonde_snapshot_take(&now, 0) == -ENOEXEC && now.allocs == 0 && now.rss == -1);
}

static void print_switches(void)
{
    printf("%u %zu %d\n", sonde_cpu_rate(), sonde_heap_interval(), sonde_leaks_at_exit_enabled());
}

/* Waits until the test has killed its recorder. */
static void orphaned(void)
{
    CHECK(sonde_heap_start(SONDE_HEAP_EXACT) == 0);
    pid_t recorder = getppid();
    CHECK(write(1, "ready\n", 6) == 6);
    CHECK(read(0, &(char){0}, 1) == 0 && getppid() != recorder);
    CHECK(sonde_dump("none", NULL, NULL) == -ECONNREFUSED && sonde_reset() == 0);
    after_the_reset();
    dump("after", "live");
}

static void *sample_more_often(void *unused)
{
    usleep(10000);
    CHECK(sonde_heap_start(4096) == 0);
    return unused;
}

static NOINLINE void after_the_change(void)
{
    for (int i = 0; i < 10000; i++)
        free(kept(malloc(1000)));
}

/* The interval changes, and a CPU sample tells the thread so, while it is inside a malloc that it passes over. */
static void change_inside_malloc(void)
{
    CHECK(sonde_cpu_start(0) == 0 && sonde_heap_start((size_t)1 << 40) == 0);
    pthread_t thread = start_thread(sample_more_often, NULL);
    mallopt(M_PERTURB, 1); /* malloc fills the block, which takes a while */
    free(kept(malloc(256 << 20)));
    join_threads(&thread, 1);
    after_the_change();
    dump("after", "allocated");
}

/* No block is sampled, so the hooks pass every call on. Those that fail must not count. */
static void passed_calls(void)
{
    CHECK(sonde_heap_start((size_t)1 << 40) == 0);
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    struct sonde_snapshot before = counters();
    for (int i = 0; i < 100; i++) {
        free(kept(realloc(kept(malloc(10)), 20)));
        free(kept(realloc(kept(NULL), 30)));
        free(kept(calloc(4, 10)));
        free(kept(NULL));
    }
    void *block = kept(malloc(1));
    setrlimit(RLIMIT_AS, &(struct rlimit){0, usual.rlim_max});
    bool all_failed = !kept(malloc(1 << 30)) && !kept(calloc(1, 1 << 30)) && !kept(realloc(block, 1 << 30));
    setrlimit(RLIMIT_AS, &usual);
    struct sonde_snapshot after = counters();
    CHECK(all_failed && after.allocs - before.allocs == 401 && after.frees - before.frees == 400);
    CHECK(after.allocated - before.allocated == 10001);
}

static atomic_int round_number, rounds_done;

static void *allocate_in_rounds(void *unused)
{
    for (int round = 1; round <= 20; round++) {
        while (round_number < 2 * round - 1)
            free(kept(malloc(8)));
        rounds_done++;
        while (round_number < 2 * round)
            usleep(100);
        for (int i = 0; i < 1000; i++)
            free(kept(malloc(8)));
        rounds_done++;
        while (round_number == 2 * round)
            usleep(100);
    }
    return unused;
}

static void step_and_wait(int step)
{
    round_number = step;
    while (rounds_done < step)
        usleep(100);
}

/* Nobody waits for a thread that passes calls on, so after a reset it must find its way to the new region by itself. */
static void reset_while_passing(void)
{
    CHECK(sonde_heap_start((size_t)1 << 40) == 0);
    pthread_t thread = start_thread(allocate_in_rounds, NULL);
    for (int round = 1; round <= 20; round++) {
        CHECK(sonde_reset() == 0);
        step_and_wait(2 * round - 1);
        int64_t before = counters().allocs;
        step_and_wait(2 * round);
        CHECK(counters().allocs - before == 1000);
        round_number = -1;
    }
    join_threads(&thread, 1);
}

/* Goes on when its input gives a line, and works with everything off: in itself, or in a child. */
static void stop_and_work(void)
{
    CHECK(write(1, "ready\n", 6) == 6 && getchar() == '\n');
    CHECK(sonde_cpu_stop() == 0 && sonde_heap_stop() == 0);
    pid_t child = arguments[0] ? fork() : 0;
    if (child)
        check_child(child);
    while (!child && clock() < CLOCKS_PER_SEC / 3)
        after_the_change();
}

SCENARIOS(SCENARIO(queries), SCENARIO(start_and_stop), SCENARIO(reset), SCENARIO(cycles), SCENARIO(many_callers),
          SCENARIO(forks), SCENARIO(formats), SCENARIO(unseen), SCENARIO(hardened), SCENARIO(snapshot), SCENARIO(leaks),
          SCENARIO(leaks_at_exit), SCENARIO(no_command), SCENARIO(print_switches), SCENARIO(orphaned),
          SCENARIO(change_inside_malloc), SCENARIO(stop_and_work), SCENARIO(passed_calls),
          SCENARIO(reset_while_passing))
