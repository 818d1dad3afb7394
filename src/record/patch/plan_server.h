/* Tells launched programs what to patch, in the way that region/plans.h describes.
 *
 * Planning for a large executable takes a second, which neither of the recorder's loops can spare. So the first request
 * starts a thread for it. */
#pragma once

#include "record/settings.h"

struct plan_server;

/* Returns NULL if no thread can be made. */
struct plan_server *plan_server_create(const struct record_settings *settings);

/* Accepts NULL. */
void plan_server_destroy(struct plan_server *server);

/* Answers on the connection later, with the plans for this file. The caller keeps both descriptors. */
void plan_server_ask(struct plan_server *server, int connection, int file);
