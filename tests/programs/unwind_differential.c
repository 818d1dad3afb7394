/* Walks its own stack from a signal handler at random instants, with Sonde's unwinder and with libgcc's, and compares
 * them frame by frame. Usage: unwind_differential SAMPLES. Built together with src/unwind. */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

#include "unwind/unwind.h"

#define MAX_FRAMES 128
#define MAX_MODULES 32
#define NOINLINE __attribute__((noinline))

struct walk {
    uintptr_t pcs[MAX_FRAMES];
    int count;
    bool left_stub; /* went on from a PLT entry without CFI, where libgcc stops */
};

extern void *__libc_stack_end;
static struct unwind_scratch scratch;
static struct unwind_module modules[MAX_MODULES];
static int module_count;
static volatile int samples, compared, different, broken, rule_mismatches, signal_frames;
static volatile double sink;
static timer_t timer;
static sigjmp_buf before_libgcc;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    if (_Unwind_GetIP(context) && walk->count < MAX_FRAMES)
        walk->pcs[walk->count++] = unwind_strip_pointer(_Unwind_GetIP(context));
    return _URC_NO_REASON;
}

static void on_libgcc_fault(int number)
{
    siglongjmp(before_libgcc, number);
}

/* libgcc trusts what it reads, and at some instants on aarch64 it faults. */
static NOINLINE bool walk_with_libgcc(struct walk *walk)
{
    signal(SIGSEGV, on_libgcc_fault);
    if (sigsetjmp(before_libgcc, 1) == 0)
        _Unwind_Backtrace(note_frame, walk);
    else
        walk->count = 0;
    signal(SIGSEGV, SIG_DFL);
    return walk->count > 0;
}

/* The kernel reads the new mask before it rejects the request, so this probes a word and changes nothing. */
static bool read_anywhere(void *context, uintptr_t address, uintptr_t *word)
{
    (void)context;
    if (!address || (syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof *word) != 0 && errno == EFAULT))
        return false;
    memcpy(word, (void *)address, sizeof *word);
    return true;
}

/* A reduced rule must lead where the full interpreter did. */
static bool rule_agrees(struct unwind_rule rule, const struct unwind_regs *before, const struct unwind_regs *after)
{
    if (rule.kind > UNWIND_RULE_REALIGNED)
        return rule.kind == UNWIND_RULE_COMPLEX;
    uintptr_t cfa = before->value[rule.kind == UNWIND_RULE_SP ? UNWIND_SP : UNWIND_FP] + rule.cfa_offset;
    uintptr_t fp = rule.fp_offset ? *(uintptr_t *)(cfa + rule.fp_offset) : before->value[UNWIND_FP];
    if (rule.kind == UNWIND_RULE_REALIGNED) {
        cfa = *(uintptr_t *)cfa;
        fp = *(uintptr_t *)before->value[UNWIND_FP];
    }
    return cfa == after->value[UNWIND_SP] && fp == after->value[UNWIND_FP] &&
           unwind_strip_pointer(*(uintptr_t *)(cfa + rule.ra_offset)) == after->pc;
}

/* The modules are listed before the first signal, since dl_iterate_phdr() takes a lock. */
static int note_module(struct dl_phdr_info *info, size_t size, void *argument)
{
    (void)size, (void)argument;
    struct unwind_module module = {.low = UINTPTR_MAX};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME)
            module.eh_frame_hdr = start;
        if (segment->p_type == PT_LOAD) {
            module.low = module.low < start ? module.low : start;
            module.high = start + segment->p_memsz;
        }
    }
    modules[module_count++] = module;
    return module_count == MAX_MODULES;
}

static enum unwind_result step(const struct unwind_memory *memory, struct unwind_regs *regs)
{
    uintptr_t address = unwind_frame_address(regs);
    int index = 0;
    while (index < module_count && (address < modules[index].low || address >= modules[index].high))
        index++;
    if (index == module_count)
        return UNWIND_NO_CFI;
    struct unwind_module module = modules[index];
    struct unwind_regs before = *regs;
    enum unwind_result result = unwind_step(&module, memory, &scratch, regs);
    if (result == UNWIND_STEPPED)
        rule_mismatches +=
            !rule_agrees(unwind_find_rule(&module, unwind_frame_address(&before), &scratch), &before, regs);
    return result;
}

static enum unwind_result walk_from(struct unwind_regs regs, struct walk *walk)
{
    struct unwind_memory memory = {.low = regs.value[UNWIND_SP] - UNWIND_RED_ZONE,
                                   .high = (uintptr_t)__libc_stack_end,
                                   .read_outside = read_anywhere};
    enum unwind_result result = UNWIND_STEPPED;
    while (result == UNWIND_STEPPED && walk->count < MAX_FRAMES) {
        walk->pcs[walk->count++] = regs.pc;
        result = step(&memory, &regs);
        if (result == UNWIND_NO_CFI && regs.pc - getauxval(AT_ENTRY) < UNWIND_ENTRY_CODE_SIZE)
            return UNWIND_WHOLE; /* On AArch64, the entry point of glibc 2.31 has no CFI. */
        if (result == UNWIND_NO_CFI) {
            walk->left_stub |= regs.exact_pc;
            result = unwind_step_frame_pointer(&memory, &regs);
        }
        signal_frames += result == UNWIND_STEPPED && regs.exact_pc;
    }
    return result;
}

static bool ends_with(const struct walk *whole, const struct walk *part, int skipped)
{
    int count = part->count - skipped;
    return count > 0 && count <= whole->count &&
           memcmp(whole->pcs + whole->count - count, part->pcs + skipped, count * sizeof(uintptr_t)) == 0;
}

static void arm_timer(void)
{
    static unsigned seed = 1;
    struct itimerspec when = {.it_value.tv_nsec = 50000 + rand_r(&seed) % 100000};
    timer_settime(timer, 0, &when, NULL);
}

static void on_timer(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    struct walk expected = {0}, from_here = {0}, from_context = {0};
    struct unwind_regs regs;
    bool compares = walk_with_libgcc(&expected);
    unwind_regs_capture(&regs);
    walk_from(regs, &from_here);
    unwind_regs_from_context(context, &regs);
    broken += walk_from(regs, &from_context) != UNWIND_WHOLE;
    if (compares && !from_context.left_stub)
        different += from_here.count != expected.count - 1 || !ends_with(&expected, &from_here, 1) ||
                     from_context.count != expected.count - 3 || !ends_with(&expected, &from_context, 0);
    compared += compares && !from_context.left_stub;
    samples++;
    arm_timer();
}

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

static NOINLINE void use_libc(int seed)
{
    char words[16][24];
    for (int i = 0; i < 16; i++)
        snprintf(words[i], sizeof words[i], "%g", sin(seed * i));
    qsort(words, 16, sizeof words[0], compare);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sink += strtod(words[3], NULL);
}

/* Over-alignment with alloca makes gcc describe the frame by expressions. */
static NOINLINE void realigned(int size)
{
    _Alignas(64) volatile char aligned[64];
    volatile char *dynamic = alloca(size + 1);
    aligned[0] = dynamic[0] = 1;
    use_libc(size);
    sink += aligned[0] + dynamic[0];
}

static NOINLINE void recurse(int depth)
{
    volatile char *dynamic = alloca(depth + 1);
    dynamic[0] = 1;
    if (depth > 0)
        recurse(depth - 1);
    else
        realigned(samples % 200);
    sink += dynamic[0];
}

static void on_own_signal(int number)
{
    recurse(number);
    sink += 1;
}

int main(int argc, char **argv)
{
    int wanted = argc > 1 ? atoi(argv[1]) : 1000;
    struct walk warm_up = {0};
    _Unwind_Backtrace(note_frame, &warm_up);
    dl_iterate_phdr(note_module, NULL);
    signal(SIGUSR1, on_own_signal);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    arm_timer();
    for (int round = 0; samples < wanted; round++) {
        recurse(round % 20);
        raise(SIGUSR1);
    }
    signal(SIGALRM, SIG_IGN);
    printf("{\"compared\": %d, \"different\": %d, \"broken\": %d, \"rule_mismatches\": %d, \"signal_frames\": %d}\n",
           compared, different, broken, rule_mismatches, signal_frames);
    return 0;
}
