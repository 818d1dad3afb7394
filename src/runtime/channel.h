/* The way to the recorder that launched the program: its invitation and its socket. */
#pragma once

#include "runtime/runtime.h"

/* Takes the invitation out of `environment`, if it has a valid one. */
void channel_init(char **environment);

/* NULL if the program has no recorder that it can send chunks to. */
const struct region_invitation *channel_invitation(void);

/* From now on this process has no recorder. */
void channel_close(void);

/* Sends one chunk: a memfd, or with `fd` -1 the segment that the message names. Keeps no descriptor. */
int channel_send(struct region_message *message, int fd);

/* Whether a program that starts with this environment will announce itself to the recorder. */
bool channel_reaches(char *const *environment);

/* Whether the launcher's list of executables to record, if it gave one, includes this one. */
bool channel_wants(const char *executable);
