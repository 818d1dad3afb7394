#include "record/inject/target.h"

#include <errno.h>
#include <fcntl.h>

#include "base/pidfd.h"
#include "record/attach/process_lookup.h"
#include "record/remote/remote_process.h"

bool target_read(const struct target *target, uint64_t address, void *out, size_t size)
{
    return pread(target->memory, out, size, (off_t)address) == (ssize_t)size;
}

struct error *target_refuse_stopped(const struct target *target)
{
    return error_hint(error_new(STATUS_FAILED, "%s is stopped", target->label),
                      "Let it go on first, with `fg` or `kill -CONT %d`.", (int)target->pid);
}

static struct error *check_untraced(const struct target *target, const char *status)
{
    pid_t tracer = (pid_t)strtol(task_status_field(status, "TracerPid"), NULL, 10);
    if (!tracer)
        return NULL;
    CLEANUP(free) char *name = process_name(tracer);
    return error_hint(
        error_new(STATUS_FAILED, "%s is already traced, by %s (%d)", target->label, name, (int)tracer),
        "Detach that debugger or tracer first. Without --inject, sonde attach samples the CPU beside it.");
}

struct error *target_refuse_permission(const struct target *target, pid_t tid)
{
    char status[TASK_STATUS_SIZE];
    if (!remote_read_text(status, sizeof status, "/proc/%d/task/%d/status", (int)target->pid, (int)tid))
        return error_new(STATUS_NO_PROCESS, "%s has ended", target->label);
    TRY(check_untraced(target, status));
    long scope = remote_kernel_setting("yama/ptrace_scope", 0);
    if (scope == 3)
        return error_hint(
            error_new(STATUS_NOT_PERMITTED, "not permitted to inject into %s: Yama forbids all tracing", target->label),
            "kernel.yama.ptrace_scope stays at 3 until a reboot. Start the process with "
            "LD_PRELOAD=libsonde.so, which needs no permission.");
    if (scope && geteuid() != 0 && strtoul(task_status_field(status, "Uid"), NULL, 10) == geteuid())
        return error_hint(error_new(STATUS_NOT_PERMITTED,
                                    "not permitted to inject into %s: Yama's kernel.yama.ptrace_scope is %ld",
                                    target->label, scope),
                          "Run as root, or allow it with `sudo sysctl kernel.yama.ptrace_scope=0`.");
    return error_hint(
        error_new(STATUS_NOT_PERMITTED, "not permitted to inject into %s, which takes ptrace", target->label),
        "Run as root with CAP_SYS_PTRACE (for a container, --cap-add SYS_PTRACE). Its owner may do it "
        "too, unless the process has changed its user or has capabilities.");
}

static struct error *check_threads(struct target *target)
{
    CLEANUP(vec_deinit) tid_vec tids = {0};
    remote_list_threads(target->pid, &tids);
    VEC_FOREACH (tid, &tids) {
        char status[TASK_STATUS_SIZE];
        if (!remote_read_text(status, sizeof status, "/proc/%d/task/%d/status", (int)target->pid, (int)*tid))
            continue;
        char state = *task_status_field(status, "State");
        TRY(check_untraced(target, status));
        if (state == 'T')
            return target_refuse_stopped(target);
        if (strncmp(task_status_field(status, "x86_Thread_features"), "shstk", strlen("shstk")) == 0)
            return error_hint(error_new(STATUS_FAILED, "%s has a shadow stack, which forbids a detour", target->label),
                              "Start it with LD_PRELOAD=libsonde.so instead.");
        if (!target->viewer && state != 'Z' && state != 'X')
            target->viewer = *tid;
    }
    return target->viewer ? NULL : error_new(STATUS_NO_PROCESS, "%s has ended", target->label);
}

struct error *target_init(struct target *target, pid_t pid)
{
    CLEANUP(free) char *name = process_name(pid);
    *target = (struct target){.pid = pid, .label = xformat("%s (%d)", name, (int)pid), .memory = -1};
    TRY(check_threads(target));
    /* The kernel asks the same of this as of ptrace. */
    CLEANUP(free) char *path = xformat("/proc/%d/mem", (int)target->viewer);
    target->memory = open(path, O_RDWR | O_CLOEXEC);
    if (target->memory < 0 && (errno == EACCES || errno == EPERM))
        return target_refuse_permission(target, target->viewer);
    if (target->memory < 0)
        return error_errno(errno == ENOENT || errno == ESRCH ? STATUS_NO_PROCESS : STATUS_FAILED,
                           "cannot open the memory of %s", target->label);
    return target_read_modules(target);
}

void target_deinit(struct target *target)
{
    free(TAKE(target->label));
    vec_deinit(&target->modules);
    close_cleanup(&target->memory);
}
