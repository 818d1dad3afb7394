/* Programs whose signal handlers depend on the stack that they run on, and programs that cancel threads. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "scenario.h"

#define DISARMS_ITSELF ((int)(1U << 31))

static void handle(int signal, void *handler, int flags)
{
    CHECK(sigaction(signal, &(struct sigaction){.sa_handler = (sighandler_t)handler, .sa_flags = flags}, NULL) == 0);
}

/* A stack with a guard page directly below it. */
static stack_t guarded_stack(size_t size)
{
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED && mprotect(memory, page, PROT_NONE) == 0);
    return (stack_t){.ss_sp = memory + page, .ss_size = size};
}

static bool lies_on(stack_t stack, const void *address)
{
    return (size_t)((const char *)address - (const char *)stack.ss_sp) < stack.ss_size;
}

static const char *volatile handler_sp;

static void note_sp(int signal)
{
    KEEP(signal);
    handler_sp = __builtin_frame_address(0);
}

/* Room for the kernel's frame on this machine and a small handler, but not for a second frame. */
static stack_t tight_stack(void)
{
    /* The loader needs a large stack to bind a function at its first call. */
    sigjmp_buf here;
    if (!sigsetjmp(here, 1))
        siglongjmp(here, 1);
    stack_t trial = guarded_stack(1 << 16);
    CHECK(sigaltstack(&trial, NULL) == 0);
    handle(SIGUSR1, note_sp, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(lies_on(trial, handler_sp));
    size_t size = (size_t)((char *)trial.ss_sp + trial.ss_size - handler_sp) + 1280;
    stack_t stack = guarded_stack(size);
    while (sigaltstack(&stack, NULL) != 0) /* the kernel has a least size */
        stack = guarded_stack(size += 512);
    return stack;
}

/* ---- Jumping out of a handler ---- */

static sigjmp_buf back;
static int *volatile nowhere = (int *)8;

static void jump_back(int signal)
{
    siglongjmp(back, signal);
}

static void jumps_from_a_tight_stack(void)
{
    stack_t stack = tight_stack();
    if (arguments[0])
        CHECK(syscall(SYS_sigaltstack, &stack, NULL) == 0);
    handle(SIGSEGV, jump_back, SA_ONSTACK);
    while (thread_cpu_ns() < 200000000)
        if (!sigsetjmp(back, 1))
            *nowhere = 1;
}

NOINLINE static void after_trap(void)
{
    spin_ms(100);
}

NOINLINE static void clean_up(void *unused)
{
    KEEP(unused);
    spin_ms(100);
}

static atomic_bool is_ready;

static void *trap_and_sleep(void *unused)
{
    tight_stack();
    if (!sigsetjmp(back, 0))
        *nowhere = 1;
    after_trap();
    pthread_cleanup_push(clean_up, NULL);
    is_ready = true;
    sleep(60);
    pthread_cleanup_pop(0);
    return unused;
}

/* The jump restores no mask, so whatever was blocked for the handler stays blocked. */
static void cancel_after_a_jump(void)
{
    handle(SIGSEGV, jump_back, SA_ONSTACK | SA_NODEFER);
    pthread_t thread = start_thread(trap_and_sleep, NULL);
    while (!is_ready)
        usleep(1000);
    usleep(20000);
    void *result;
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

/* ---- SA_ONSTACK without an alternate stack ---- */

enum {
    ROUNDS = 20000000,
    FIBER_STACK = 1 << 18
};
static ucontext_t scheduler, fibers[2];
static sigset_t alarm_only;
static volatile double sums[2];
static volatile sig_atomic_t current, finished[2];

static void preempt(int signal)
{
    KEEP(signal);
    current ^= 1;
    swapcontext(&fibers[current ^ 1], &fibers[current]);
}

/* swapcontext() sets the mask before it switches, so a fiber starts with the signal blocked and unblocks it here. */
NOINLINE static void add_up(int id)
{
    CHECK(sigprocmask(SIG_UNBLOCK, &alarm_only, NULL) == 0);
    double sum = 0;
    for (long i = 0; i < ROUNDS; i++)
        sums[id] = sum += (double)(i & 3) * (id + 1);
    finished[id] = 1;
    while (!finished[id ^ 1])
        continue;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void preempted_fibers(void)
{
    sigaddset(&alarm_only, SIGALRM);
    CHECK(sigprocmask(SIG_BLOCK, &alarm_only, NULL) == 0);
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = guarded_stack(FIBER_STACK);
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)(void))add_up, 1, i);
    }
    handle(SIGALRM, preempt, SA_ONSTACK);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 20000}}, NULL);
    swapcontext(&scheduler, &fibers[0]);
    CHECK(sums[0] == ROUNDS * 1.5 && sums[1] == ROUNDS * 3.0);
}

NOINLINE static void use_a_megabyte(int signal)
{
    char buffer[1 << 20];
    KEEP(memset(kept(buffer), signal, sizeof buffer));
    spin_ms(100);
    stack_t stack = guarded_stack(1 << 16);
    CHECK(sigaltstack(&stack, NULL) == 0);
}

static void large_handler(void)
{
    handle(SIGUSR1, use_a_megabyte, SA_ONSTACK);
    raise(SIGUSR1);
}

/* ---- What the program sees ---- */

static stack_t in_force;

static void print_action(int number)
{
    struct sigaction action;
    CHECK(sigaction(number, NULL, &action) == 0);
    printf("%d %x %lx\n", action.sa_handler == note_sp ? -1 : action.sa_handler == SIG_DFL, action.sa_flags,
           action.sa_mask.__val[0]);
}

static void print_stack(void)
{
    stack_t seen;
    sigset_t mask;
    CHECK(sigaltstack(NULL, &seen) == 0 && sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    printf("%x %zu %d %lx\n", seen.ss_flags, seen.ss_size, lies_on(in_force, &seen), mask.__val[0]);
}

static void look_around(int signal, siginfo_t *info, void *context)
{
    CHECK(info->si_signo == signal && info->si_pid == getpid());
    printf("%d %d ", lies_on(in_force, info), lies_on(in_force, context));
    print_stack();
    spin_ms(10);
    if (signal == SIGUSR1) {
        raise(SIGUSR2);
        printf("%d\n", sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) ? errno : 0);
    } else {
        sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGPIPE);
    }
}

/* Everything that this prints must be the same without Sonde. */
static void settings(void)
{
    struct sigaction action = {.sa_sigaction = look_around, .sa_flags = SA_ONSTACK | SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGHUP);
    sigaddset(&action.sa_mask, SIGKILL);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGUSR2, &action, NULL) == 0);
    print_action(SIGUSR1);
    const int flags[] = {SS_DISABLE, 0, DISARMS_ITSELF, 0};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        in_force = guarded_stack(1 << 16);
        in_force.ss_flags = flags[i];
        printf("%d\n", sigaltstack(&in_force, NULL) ? errno : 0);
        for (int round = 0; round < 2; round++) {
            raise(SIGUSR1);
            print_stack();
        }
    }
    printf("%d\n", sigaltstack(&(stack_t){.ss_sp = in_force.ss_sp, .ss_size = 100}, NULL) ? errno : 0);
    if (vfork() == 0) // NOLINT
        _exit(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
    CHECK(wait(NULL) > 0);
    print_stack();

    handle(SIGUSR1, note_sp, SA_ONSTACK | SA_RESETHAND);
    print_action(SIGUSR1);
    raise(SIGUSR1);
    print_action(SIGUSR1);
    handle(SIGUSR1, note_sp, SA_ONSTACK);
    CHECK(signal(SIGUSR1, SIG_IGN) == note_sp);
}

/* The memory of an idle alternate stack is the program's. Some coroutine libraries keep live frames there. */
static void idle_stack(void)
{
    stack_t stack = guarded_stack(1 << 16);
    memset(stack.ss_sp, 0x5a, stack.ss_size);
    CHECK(sigaltstack(&stack, NULL) == 0);
    spin_ms(50);
    for (size_t i = 0; i < stack.ss_size; i++)
        CHECK(((char *)stack.ss_sp)[i] == 0x5a);
}

NOINLINE static int recurse(int depth)
{
    char frame[512];
    KEEP(frame);
    return depth < 0 ? 0 : recurse(depth + 1) + 1;
}

static void *overflow(void *unused)
{
    tight_stack();
    if (!sigsetjmp(back, 1))
        recurse(0);
    return unused;
}

static void caught_overflow(void)
{
    handle(SIGSEGV, jump_back, SA_ONSTACK);
    pthread_t thread = start_thread(overflow, NULL);
    join_threads(&thread, 1);
}

/* ---- System calls by number ---- */

/* As some launchers do between fork and exec. */
static void raw_reset(void)
{
    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, (unsigned long[4]){0}, NULL, 8);
    after_trap();
}

static void inline_execve(char **words)
{
#ifdef __x86_64__
    long number = SYS_execve;
    __asm__ volatile("syscall" : "+a"(number) : "D"(words[0]), "S"(words), "d"(environ) : "rcx", "r11", "memory");
#else
    syscall(SYS_execve, words[0], words, environ);
#endif
}

static void raw_execs(void)
{
    int left = atoi(arguments[0]);
    char next[16], *words[] = {"/proc/self/exe", "raw_execs", next, NULL};
    snprintf(next, sizeof next, "%d", left - 1);
    for (int i = 0; i < 100000 + left * 997; i++)
        KEEP(i);
    if (left % 2)
        inline_execve(words);
    else if (left)
        syscall(SYS_execve, words[0], words, environ);
    CHECK(!left);
}

SCENARIOS(SCENARIO(jumps_from_a_tight_stack), SCENARIO(cancel_after_a_jump), SCENARIO(preempted_fibers),
          SCENARIO(large_handler), SCENARIO(settings), SCENARIO(idle_stack), SCENARIO(caught_overflow),
          SCENARIO(raw_reset), SCENARIO(raw_execs))
