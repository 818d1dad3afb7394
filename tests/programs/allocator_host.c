/* Looks for allocators at run time, and opens libraries that bring one. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "scenario.h"

extern void *mallocx(size_t size, int flags) __attribute__((weak));
extern void *mi_malloc(size_t size) __attribute__((weak));
extern void *tc_malloc(size_t size) __attribute__((weak));

static void probes(void)
{
    static const char *const names[] = {"mallocx", "sdallocx", "mi_malloc", "mi_free", "tc_malloc", "tc_free"};
    printf("%d %d %d\n", !mallocx, !mi_malloc, !tc_malloc);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        Dl_info found = {.dli_fname = "none"};
        void *address = dlsym(RTLD_DEFAULT, names[i]);
        if (address)
            dladdr(address, &found);
        printf("%s %s\n", names[i], found.dli_fname);
    }
}

/* The arguments are the library, and how many times it is opened. The last time it stays open. */
static void plugin(void)
{
    for (int left = atoi(arguments[1]); left > 0; left--) {
        void *library = dlopen(arguments[0], RTLD_LAZY);
        CHECK(library);
        if (left == 1)
            ((void (*)(void))dlsym(library, "lose"))();
        else
            dlclose(library);
    }
}

/* Runs a program in which no memory can be made executable, as systemd's MemoryDenyWriteExecute does. */
static void without_new_code(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)atoi(arguments[0]), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    execv(arguments[1], arguments + 1);
}

SCENARIOS(SCENARIO(probes), SCENARIO(plugin), SCENARIO(without_new_code))
