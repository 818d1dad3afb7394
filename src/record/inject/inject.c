#include "record/inject/inject.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/files.h"
#include "record/inject/detour.h"
#include "record/inject/helper_process.h"
#include "record/inject/library_file.h"
#include "record/inject/patch_plans.h"
#include "record/remote/remote_process.h"
#include "region/layout.h"

#define CHECK_PATIENCE NS_PER_SECOND

enum {
    RETRY_PAUSE_US = 2000,
    HIGH_DESCRIPTOR = 512, /* This is below the usual limit of 1,024, and above what most programs count on. */
};

/* This passes to the helper process and back. */
struct job {
    pid_t pid;
    bool only_checks;
    const struct record_settings *settings; /* NULL unless it binds */
    struct region_injection request;
    int64_t deadline, longest_pause;
};

static struct error *try_again(struct error *error)
{
    error->errno_value = EAGAIN;
    return error_hint(error, "Try again.");
}

static struct error *explain_failed_load(const struct target *target, const struct detour_report *report)
{
    char message[512] = "";
    if (!report->message || pread(target->memory, message, sizeof message - 1, (off_t)report->message) <= 0)
        snprintf(message, sizeof message, "dlopen failed");
    return error_hint(error_new(STATUS_FAILED, "%s could not load the runtime: %s", target->label, message),
                      "It goes on as it was. See whether SELinux, AppArmor or a limit of its own forbids that.");
}

static struct error *explain_report(const struct target *target, const struct detour_report *report)
{
    switch (report->result) {
    case REGION_INJECTION_DONE:
        return NULL;
    case REGION_INJECTION_BUSY:
        return try_again(error_new(STATUS_FAILED, "the runtime in %s stayed busy", target->label));
    case REGION_INJECTION_OTHER_VERSION:
        return error_hint(error_new(STATUS_FAILED, "%s has another version of Sonde's runtime", target->label),
                          "Use the sonde that was injected before, or restart the process.");
    case REGION_INJECTION_NO_REGION:
        return error_hint(error_new(STATUS_FAILED, "%s could not make shared memory for its counters", target->label),
                          "It must be allowed SysV shared memory (shmget). The runtime lies dormant in it.");
    case REGION_INJECTION_LEASED:
        return error_new(STATUS_FAILED, "%s is being recorded already, by another sonde", target->label);
    case REGION_INJECTION_NEEDS_PATCHES:
        return error_hint(
            error_new(STATUS_FAILED, "the runtime in %s relies on the patches of an earlier injection", target->label),
            "Leave out --no-patch.");
    default:
        return explain_failed_load(target, report);
    }
}

/* The first detour makes the memfd. If it cannot be filled, the second still runs, to fail and to close it. */
static struct error *load_copy(struct job *job, const struct target *target, const struct library_file *file,
                               struct detour_task task, struct detour_report *report)
{
    TRY(detour_run(target, &(struct detour_task){.new_memfd = HIGH_DESCRIPTOR}, job->deadline, report,
                   &job->longest_pause));
    if (report->result < HIGH_DESCRIPTOR)
        return error_hint(
            error_new(STATUS_FAILED, "%s could not make a memfd for a copy of the runtime", target->label),
            "Bind-mount Sonde's folder into its root, at the same path.");
    task.memfd_to_close = (int)report->result;
    CLEANUP(free) char *outer = xformat("/proc/%d/fd/%d", (int)target->viewer, task.memfd_to_close);
    CLEANUP(free) char *inner = xformat("/proc/thread-self/fd/%d", task.memfd_to_close);
    CLEANUP(close) int fd = open(outer, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    /* Only a memfd has seals to report. A library that is cut short would crash the loader, and an empty one does not.
     */
    if (fd >= 0 && fcntl(fd, F_GET_SEALS) >= 0 && !file_write_all(fd, file->bytes.data, file->bytes.length) &&
        ftruncate(fd, 0) != 0)
        return error_errno(STATUS_FAILED, "cannot copy the runtime into %s", target->label);
    task.library = inner;
    return detour_run(target, &task, job->deadline + CHECK_PATIENCE, report, &job->longest_pause);
}

/* The library is opened on the first detour, unless the process has it. */
static struct error *call_entry(struct job *job, const struct target *target, const struct library_file *file,
                                struct region_injection request, struct detour_report *report)
{
    struct detour_task task = {.entry = target->runtime_entry, .request = request};
    if (!target->runtime_entry) {
        task.library = file->path;
        task.entry = file->entry;
    }
    if (task.library && file->needs_copy)
        return load_copy(job, target, file, task, report);
    return detour_run(target, &task, job->deadline, report, &job->longest_pause);
}

/* The plans need memory in the process, which one more detour asks the runtime for. */
static struct error *send_plans(struct job *job, struct target *target, const struct library_file *file,
                                struct region_injection *request)
{
    CLEANUP(buffer_deinit) struct buffer plans = {0};
    int64_t began = clock_monotonic_ns();
    patch_plans_make(target, job->settings, &plans);
    job->deadline += clock_monotonic_ns() - began;
    if (!plans.length)
        return NULL;
    request->plans_size = plans.length;
    struct region_injection reservation = *request;
    reservation.action = REGION_INJECTION_RESERVE;
    struct detour_report report;
    TRY(call_entry(job, target, file, reservation, &report));
    if (report.result < REGION_INJECTION_RESULTS)
        return explain_report(target, &report);
    if (pwrite(target->memory, plans.data, plans.length, report.result) != (ssize_t)plans.length)
        return try_again(error_errno(STATUS_FAILED, "cannot write to the memory of %s", target->label));
    if (!target->runtime_entry &&
        target_read(target, report.handle, &target->runtime_entry, sizeof target->runtime_entry))
        target->runtime_entry += file->entry;
    return NULL;
}

static struct error *attempt(struct job *job)
{
    CLEANUP(target_deinit) struct target target;
    TRY(target_init(&target, job->pid));
    /* Every detour in a process reports in the same place. */
    if (flock(target.memory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return try_again(error_new(STATUS_FAILED, "another sonde is injecting into %s", target.label));
    struct region_injection request = job->request;
    request.loader_lock = target.loader_lock;
    if (!target.runtime_entry && request.action == REGION_INJECTION_RELEASE)
        return NULL;
    if (!target.runtime_entry && target.has_runtime)
        return error_hint(
            error_new(STATUS_FAILED, "%s has Sonde's runtime already, but its counters are out of reach", target.label),
            "Without --inject, sonde attach says why.");
    CLEANUP(library_file_deinit) struct library_file file = {0};
    TRY(target.runtime_entry ? NULL : library_file_init(&file, &target));
    TRY(detour_check(&target, &request.limits));
    if (job->only_checks)
        return NULL;
    if (job->settings && job->settings->patches_nothing)
        request.limits |= REGION_LIMIT_NO_PATCH;
    else if (job->settings)
        TRY(send_plans(job, &target, &file, &request));
    struct detour_report report;
    TRY(call_entry(job, &target, &file, request, &report));
    return explain_report(&target, &report);
}

static struct error *work(void *context)
{
    struct job *job = context;
    for (;; usleep(RETRY_PAUSE_US)) {
        struct error *error = attempt(job);
        if (!error || error->errno_value != EAGAIN || clock_monotonic_ns() > job->deadline ||
            helper_process_is_abandoned())
            return error;
        error_free(error);
    }
}

static struct job make_job(pid_t pid, enum region_injection_action action, uint64_t holder, int64_t patience)
{
    return (struct job){pid, .request = {REGION_VERSION, action, holder}, .deadline = clock_monotonic_ns() + patience};
}

struct error *inject_check(pid_t pid)
{
    struct job job = make_job(pid, REGION_INJECTION_BIND, 0, CHECK_PATIENCE);
    job.only_checks = true;
    return helper_process_run(work, &job, sizeof job);
}

struct error *inject_bind(pid_t pid, const struct record_settings *settings, uint64_t holder, int64_t patience,
                          int64_t *longest_pause)
{
    struct job job = make_job(pid, REGION_INJECTION_BIND, holder, patience);
    job.settings = settings;
    int64_t began = clock_monotonic_ns();
    patch_plans_prepare(pid, settings);
    job.deadline += clock_monotonic_ns() - began;
    struct error *error = helper_process_run(work, &job, sizeof job);
    *longest_pause = job.longest_pause;
    return error;
}

struct error *inject_release(pid_t pid, uint64_t holder, int64_t patience, int64_t *longest_pause)
{
    struct job job = make_job(pid, REGION_INJECTION_RELEASE, holder, patience);
    struct error *error = helper_process_run(work, &job, sizeof job);
    *longest_pause = job.longest_pause;
    return error;
}
