/* Optimised code whose functions in the namespace `traced` are patched. Each scenario prints what it has computed. */
#include <dlfcn.h>
#include <execinfo.h>
#include <immintrin.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <stdexcept>

#include "scenario.h"

/* Unlike NOINLINE, this allows tail calls, and lets gcc's callers rely on the registers that a function leaves alone.
 */
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noinline, noclone))
#endif

enum {
    ROUNDS = 1000
};

volatile long one = 1, sink;

struct large {
    long values[40];
};

struct guard {
    ~guard()
    {
        sink = sink + 1;
    }
};

static jmp_buf jump;
static ucontext_t scheduler, fibers[2];

namespace traced
{
APART long leaf(long value)
{
    return value * 3 + one;
}

APART double on_the_stack(long a, long b, long c, long d, long e, long f, long g, long h, double i, double j, double k,
                          double l, double m, double n, double o, double p, double q, long double r)
{
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + i + 2 * j + k / l + m * n - o * p + q + r;
}

APART long double extended(long double value)
{
    return value / 3;
}

APART __attribute__((target("avx"))) __m256d wide(__m256d a, __m256d b)
{
    return a * b + a;
}

APART large reversed(large in)
{
    large out;
    for (int i = 0; i < 40; i++)
        out.values[i] = in.values[39 - i] + i;
    return out;
}

APART double summed(int count, ...)
{
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count--) {
        sum += va_arg(list, long);
        sum *= va_arg(list, double);
    }
    va_end(list);
    return sum;
}

NOINLINE void thrower(int depth)
{
    guard counted;
    if (!depth)
        throw std::runtime_error("thrown");
    thrower(depth - 1);
}

NOINLINE void catcher()
{
    try {
        thrower(3);
    } catch (const std::exception &error) {
        sink = sink + strlen(error.what());
    }
    sink = leaf(sink) % 1000;
}

NOINLINE void jumper(int depth)
{
    if (!depth && one)
        longjmp(jump, 1);
    if (depth)
        jumper(depth - 1);
    KEEP(depth);
}

APART long is_odd(long value);

APART long is_even(long value)
{
    if (value == 0)
        return 1;
    return is_odd(value - one);
}

APART long is_odd(long value)
{
    if (value == 0)
        return 0;
    return is_even(value - one);
}

NOINLINE long fibonacci(long n)
{
    long result = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    KEEP(result);
    return result;
}

NOINLINE void yield(int self)
{
    swapcontext(&fibers[self], &scheduler);
    sink = sink * 3 % 1001 + self;
}

NOINLINE void fiber(int self)
{
    for (int i = 0; i < ROUNDS; i++)
        yield(self);
}

NOINLINE pid_t forker()
{
    pid_t child = fork();
    KEEP(child);
    return child;
}

NOINLINE void leave_thread()
{
    guard counted;
    if (one)
        pthread_exit(nullptr);
}

NOINLINE void handler(int signal)
{
    sink = sink + leaf(signal);
}

NOINLINE void inner()
{
    void *frames[32];
    int count = backtrace(frames, 32);
    KEEP(malloc(12345));
    spin_ms(100);
    for (int i = 0; i < count; i++) {
        Dl_info place;
        if (dladdr(frames[i], &place) && !strstr(place.dli_fname, "libsonde"))
            printf("%#lx\n", (char *)frames[i] - (char *)place.dli_fbase);
    }
}

NOINLINE void outer()
{
    inner();
    KEEP(sink);
}

NOINLINE void *own_caller()
{
    return __builtin_return_address(0);
}

/* main() calls this directly once, and through a pointer once. */
inline __attribute__((always_inline)) long sometimes_inlined(long value)
{
    return value * one + sink;
}

/* Request 300 computes for long, and request 700 sleeps for longer. */
NOINLINE void request(int number, void (*compute)(), void (*wait)())
{
    if (number == 300)
        compute();
    if (number == 700)
        wait();
    sink = leaf(number);
}
} // namespace traced

using namespace traced;

static __attribute__((target("avx"))) void call_wide()
{
    __m256d value = {1, 2, 3, 4};
    for (int i = 0; i < ROUNDS; i++)
        value = wide(value, __m256d{0.001, 0.002, 0.003, 0.004} * (double)one);
    printf("%a %a %a %a\n", value[0], value[1], value[2], value[3]);
}

static void passing()
{
    large value = {{1, 2, 3}};
    double sum = 0;
    long a = one, b = 2 * one, c = 3 * one, d = 5 * one, e = 7 * one, f = 11 * one, g = 13 * one, h = 17 * one;
    for (long i = 0; i < ROUNDS; i++) {
        sum += on_the_stack(i, b, c, d, e, f, g, h, i, 1.5, 2.5, 3.5, sum / 1e6, 5.5, 6.5, 7.5, 8.5, extended(i));
        sum += summed(9, i, .1, a, .2, b, .3, c, .4, d, .5, e, .6, f, .7, g, .8, h, .9);
        value = reversed(value);
    }
    for (long i = 0; i < ROUNDS; i++, sum *= 1.001)
        a ^= leaf(i), b += a, c ^= b, d += c, e ^= d, f += e, g ^= f, h += g;
    printf("%a %ld %ld %ld\n", sum, h, value.values[0], value.values[39]);
    if (__builtin_cpu_supports("avx"))
        call_wide();
}

static void exceptions()
{
    for (int i = 0; i < ROUNDS; i++)
        catcher();
    printf("%ld\n", sink);
}

static void jumps()
{
    for (volatile int i = 0; i < ROUNDS; i = i + 1) {
        if (!setjmp(jump))
            jumper(3);
        sink = leaf(i);
    }
}

static void tail_calls()
{
    printf("%ld\n", is_even(3000000 - one));
}

static void recursion()
{
    printf("%ld\n", fibonacci(20 * one));
}

static void switches()
{
    static char stacks[2][1 << 17];
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)())fiber, 1, i);
    }
    for (int i = 0; i < 2 * (ROUNDS + 1); i++)
        swapcontext(&scheduler, &fibers[i % 2]);
    printf("%ld\n", sink);
}

static void forks()
{
    int status;
    pid_t child = forker();
    for (int i = 0; i < ROUNDS; i++)
        sink = leaf(i);
    if (!child)
        _exit(7);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
}

static void *leaving_thread(void *)
{
    guard counted;
    leave_thread();
    return nullptr;
}

static void threads_and_signals()
{
    for (int i = 0; i < 10; i++)
        pthread_join(start_thread(leaving_thread, nullptr), nullptr);
    signal(SIGUSR1, handler);
    for (int i = 0; i < ROUNDS; i++)
        raise(SIGUSR1);
    printf("%ld\n", sink);
}

static void stacks()
{
    outer();
}

static void caveats()
{
    long (*volatile pointer)(long) = sometimes_inlined;
    Dl_info place;
    printf("%ld\n", sometimes_inlined(one) + pointer(one));
    CHECK(dladdr(own_caller(), &place) && !strstr(place.dli_fname, "libsonde"));
}

static void plugins()
{
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(arguments[0], RTLD_NOW);
        CHECK(library);
        long (*function)(long) = (long (*)(long))dlsym(library, "plugin_step");
        for (int i = 0; i < ROUNDS; i++)
            sink = function(sink);
        dlclose(library);
    }
    printf("%ld\n", sink);
}

NOINLINE void compute_for_long()
{
    spin_ms(100);
}

NOINLINE void sleep_for_longer()
{
    usleep(1500000);
    KEEP(sink);
}

static void requests()
{
    for (int i = 0; i < 100 * ROUNDS; i++)
        request(i % 100 ? 0 : i / 100, compute_for_long, sleep_for_longer);
}

static void *busy_thread(void *)
{
    for (long n = 0;; n = (n + 1) % 10)
        CHECK(is_even(n) == !(n % 2) && usleep(100) == 0);
}

/* Makes ROUNDS calls of catcher() for each line of input, beside a thread that keeps calling other functions. */
static void on_cue()
{
    start_thread(busy_thread, nullptr);
    for (puts("ready"); fflush(stdout) == 0 && getchar() == '\n';) {
        sink = 0;
        exceptions();
    }
}

SCENARIOS(SCENARIO(passing), SCENARIO(exceptions), SCENARIO(jumps), SCENARIO(tail_calls), SCENARIO(recursion),
          SCENARIO(switches), SCENARIO(forks), SCENARIO(threads_and_signals), SCENARIO(stacks), SCENARIO(caveats),
          SCENARIO(plugins), SCENARIO(requests), SCENARIO(on_cue))
