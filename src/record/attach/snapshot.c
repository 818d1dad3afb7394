#include "record/attach/snapshot.h"

#include <errno.h>

#include "base/clock.h"
#include "base/files.h"
#include "record/attach/subject.h"
#include "record/state.h"
#include "store/copy.h"

enum {
    COPY_SIZE = 1 << 16,
};

/* A passive recorder that holds one image, with what it borrows. */
struct visit {
    struct found_subject process;
    struct recorder *recorder;
    struct image *image;
};

static void visit_deinit(struct visit *visit)
{
    recorder_destroy(visit->recorder);
    found_subject_deinit(&visit->process);
}
DEFINE_DEINIT(visit_deinit, struct visit)

static struct error *make_temporary(struct snapshot *snapshot)
{
    const char *places[] = {getenv("TMPDIR"), "/tmp", "/dev/shm", "."};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CLEANUP(free) char *folder = places[i] && *places[i] ? xformat("%s/sonde-XXXXXX", places[i]) : NULL;
        if (folder && !strchr(folder, '%') && mkdtemp(folder)) {
            snapshot->path = xformat("%s/snapshot.sonde", folder);
            snapshot->folder = TAKE(folder);
            return NULL;
        }
    }
    return error_hint(error_errno(STATUS_FAILED, "cannot make a temporary folder"),
                      "Set TMPDIR to a folder that can be written.");
}

void snapshot_deinit(struct snapshot *snapshot)
{
    if (snapshot->folder) {
        unlink(snapshot->path);
        rmdir(snapshot->folder);
    }
    free(snapshot->path);
    free(snapshot->folder);
}

/* The counts go back to the start of the region, so the recording must too. */
static void backdate(struct recorder *recorder, uint64_t started)
{
    if (started >= recorder->started)
        return;
    recorder->unix_at_start -= (int64_t)(recorder->started - started);
    recorder->started = started;
    store_backdate_run(recorder->store, recorder->unix_at_start);
}

static struct error *visit_init(struct visit *visit, const struct runtime_link *link, const char *path)
{
    const struct region_header *header = link->first.base;
    struct record_settings settings = {
        .mode = RECORD_LIBRARY, .output = path, .interval = NS_PER_SECOND, .passive = true, .runtime = header->applied};
    settings.sample_budget = header->applied.untimed ? 0 : RECORD_DEFAULT_SAMPLE_BUDGET;
    /* What has been switched off since is in the region all the same. */
    settings.runtime.cpu_hz = header->most_cpu_hz;
    settings.runtime.heap_interval = header->most_heap_interval;
    found_subject_init(&visit->process, link->pid);
    TRY(recorder_create(&settings, &visit->process.subject, &visit->recorder));
    backdate(visit->recorder, header->started);
    return recorder_add_process(visit->recorder, link->pid, link->shmid, &visit->image);
}

static struct error *record_passively(struct snapshot *snapshot, const struct runtime_link *link)
{
    TRY(make_temporary(snapshot));
    CLEANUP(visit_deinit) struct visit visit = {0};
    TRY(visit_init(&visit, link, snapshot->path));
    snapshot->process = image_id(visit.image);
    recorder_begin(visit.recorder);
    TRY(recorder_finish(visit.recorder));

    const struct region_header *header = link->first.base;
    if (!header->control_socket && header->state != REGION_SUPERSEDED)
        return NULL;
    errno = EAGAIN;
    return error_errno(STATUS_FAILED, "process %d was reset or attached to while it was being read", (int)link->pid);
}

struct error *snapshot_init(struct snapshot *snapshot, const struct runtime_link *link)
{
    *snapshot = (struct snapshot){0};
    if (!link->control_socket)
        return record_passively(snapshot, link);
    struct control_answer answer;
    TRY(runtime_link_ask(link, (struct control_question){.action = CONTROL_CHECKPOINT}, &answer));
    snapshot->path = xstrdup(answer.path);
    snapshot->process = answer.process;
    return NULL;
}

struct error *snapshot_ledger(const struct runtime_link *link, int64_t live, struct ledger_point *ledger)
{
    if (link->control_socket) {
        struct control_answer answer;
        TRY(runtime_link_ask(link, (struct control_question){.action = CONTROL_LEDGER, .live = live}, &answer));
        *ledger = answer.ledger;
        return NULL;
    }
    CLEANUP(snapshot_deinit) struct snapshot unused = {0};
    TRY(make_temporary(&unused));
    CLEANUP(visit_deinit) struct visit visit = {0};
    TRY(visit_init(&visit, link, unused.path));
    return control_socket_read_ledger(visit.image, live, ledger);
}

/* ---- Copies ---- */

static struct error *copy_file(const char *path, FILE *out)
{
    CLEANUP(fclose) FILE *in = fopen(path, "re");
    CLEANUP(free) char *bytes = xmalloc(COPY_SIZE);
    for (size_t size; in && (size = fread(bytes, 1, COPY_SIZE, in));)
        fwrite(bytes, 1, size, out);
    return !in || ferror(in) ? error_errno(STATUS_FAILED, "cannot read %s", path) : NULL;
}

struct error *snapshot_copy(const struct snapshot *snapshot, FILE *out)
{
    if (snapshot->folder)
        return copy_file(snapshot->path, out);
    CLEANUP(snapshot_deinit) struct snapshot frozen = {0};
    TRY(make_temporary(&frozen));
    TRY(store_copy(snapshot->path, frozen.path));
    return copy_file(frozen.path, out);
}
