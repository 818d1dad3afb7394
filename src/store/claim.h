/* A writer's hold on the path of its recording: it is created or set aside, locked, and put back if nothing comes of
 * it. */
#pragma once

#include "store/writer.h"

struct store_claim {
    char *path;   /* absolute, so that SQLite never takes it for a URI */
    char *backup; /* where the file that is being replaced waits, or NULL */
    int fd;       /* holds the flock by which readers tell a live recording from an interrupted one */
    bool is_new;  /* the file is empty */
    bool is_confirmed;
};

/* Call store_claim_deinit() even if this fails. */
struct error *store_claim_init(struct store_claim *claim, const char *path, enum store_disposition disposition);
void store_claim_confirm(struct store_claim *claim);
/* Only after SQLite has closed the file: closing any descriptor of it would drop SQLite's locks. */
void store_claim_deinit(struct store_claim *claim);
