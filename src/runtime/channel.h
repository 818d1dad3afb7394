/* The way to the recorder that launched the program: its invitation and its socket. */
#pragma once

#include "runtime/runtime.h"

/* Takes the invitation out of `environment`, if it has a valid one. */
void channel_init(char **environment);

/* Takes an invitation that came another way, and puts it in the place of this entry of the environment, so that the
 * programs which this one starts find it. */
void channel_accept(const struct region_invitation *given, char **entry);

/* If this process started a detached recorder: waits until that has saved its end, or has died. */
void channel_say_goodbye(void);

/* NULL if the program has no recorder that it can send chunks to. */
const struct region_invitation *channel_invitation(void);

/* From now on this process has no recorder. */
void channel_close(void);

/* Sends one chunk: a memfd, or with `fd` -1 the segment that the message names. Call it inside descriptors_run(). */
int channel_send(struct region_message *message, int fd);

/* Likewise, but it returns the connection, on which an answer may come. The caller closes it. */
int channel_ask(struct region_message *message, int fd);

/* Whether a program that starts with this environment will announce itself to the recorder. */
bool channel_reaches(char *const *environment);

/* Whether the launcher's list of executables to record, if it gave one, includes this one. */
bool channel_wants(const char *executable);
