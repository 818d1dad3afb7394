#include "record/inject/helper_process.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

struct answer {
    bool is_complete;
    enum status status; /* STATUS_OK if there was no error */
    int errno_value;
    char message[2048], hint[1024];
    char context[];
};

static pid_t waiter;

bool helper_process_is_abandoned(void)
{
    return getppid() != waiter;
}

static void answer_and_exit(struct answer *answer, const struct error *error, const void *context, size_t size)
{
    if (error) {
        answer->status = error->status;
        answer->errno_value = error->errno_value;
        snprintf(answer->message, sizeof answer->message, "%s", error->message);
        snprintf(answer->hint, sizeof answer->hint, "%s", error->hint ? error->hint : "");
    }
    memcpy(answer->context, context, size);
    answer->is_complete = true;
    _exit(0);
}

static struct error *take_answer(const struct answer *answer, void *context, size_t size)
{
    if (!answer->is_complete)
        return error_new(STATUS_FAILED, "sonde's helper process was killed");
    memcpy(context, answer->context, size);
    if (answer->status == STATUS_OK)
        return NULL;
    struct error *error = error_new(answer->status, "%s", answer->message);
    error->errno_value = answer->errno_value;
    return *answer->hint ? error_hint(error, "%s", answer->hint) : error;
}

struct error *helper_process_run(struct error *(*work)(void *context), void *context, size_t size)
{
    struct answer *answer =
        mmap(NULL, sizeof *answer + size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return error_errno(STATUS_FAILED, "cannot start a helper process");
    pid_t parent = getpid(), helper = fork();
    if (helper == 0) {
        waiter = parent;
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        signal(SIGCHLD, SIG_DFL);
        setsid();
        answer_and_exit(answer, work(context), context, size);
    }
    while (helper > 0 && waitpid(helper, NULL, 0) < 0 && errno == EINTR)
        continue;
    struct error *error =
        helper > 0 ? take_answer(answer, context, size) : error_errno(STATUS_FAILED, "cannot start a helper process");
    munmap(answer, sizeof *answer + size);
    return error;
}
