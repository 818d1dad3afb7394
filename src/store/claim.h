/* A writer's exclusive hold on the path of its recording.
 *
 * The hold is a flock() on the file that the path names. Only its holder may remove or replace that file, so whoever
 * gets the lock and then finds the same file still at the path has the path to itself. Readers test the same lock to
 * tell a recording in progress from an interrupted one.
 *
 * A file is never replaced in two steps. The new one is staged, which means that it is made and locked under a
 * temporary name, and it is renamed over the old one once it holds a recording. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "store/writer.h"

struct store_claim {
    char *path;             /* absolute, so that SQLite never takes it for a URI */
    char *staged;           /* the temporary name of the file until it is published, or NULL */
    int fd;                 /* the file that is being written */
    int old_fd;             /* the file that a staged one will replace, or -1 */
    bool is_new;            /* the file was empty when it was claimed */
    bool is_kept;           /* a new file stays when the claim ends */
    atomic_bool is_writing; /* set by the writer once the file is open; see store_has_writer() */
    LIST_ENTRY(store_claim) link;
};

/* Call store_claim_deinit() even if this fails. The claim must not move. */
struct error *store_claim_init(struct store_claim *claim, const char *path, enum store_disposition disposition);

/* Removes a new file that is not kept, and lets go of the path. Call it only after SQLite has closed the file, because
 * closing any descriptor of a file drops SQLite's locks on it. */
void store_claim_deinit(struct store_claim *claim);

/* Sets the claimed file aside, untouched and still locked, and goes on with an empty one that will replace it. */
struct error *store_claim_stage(struct store_claim *claim);

/* Puts the staged file at the path. SQLite must have closed it, since it finds a file's log by the file's name. */
struct error *store_claim_publish(struct store_claim *claim);

/* The present name of the file that is being written. */
static inline const char *store_claim_file(const struct store_claim *claim)
{
    return claim->staged ? claim->staged : claim->path;
}

/* Removes the files that SQLite keeps beside a database. */
void store_remove_logs(const char *path);

/* Whether this process or any other is writing the file now. */
bool store_has_writer(const char *path);
