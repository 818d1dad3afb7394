/* The recorder: follows process images and writes their checkpoints to one recording.
 *
 *     recorder_create(), then recorder_listen() or recorder_add_process(), recorder_begin(),
 *     recorder_step() until done, recorder_finish(), recorder_destroy().
 *
 * Make all of these calls from one thread, which the recorder's files call the main thread. The first step starts a
 * second one, the service thread. The recorder touches no signal. */
#pragma once

#include "record/collector.h"

/* Whom the recording is about: for the file's name and the provenance. */
struct record_subject {
    pid_t pid;
    const char *name;
    char *const *command; /* ended by NULL */
    bool is_outside;      /* it is launched without the runtime */
};

/* Creates the file and starts the collectors. The settings and the subject are copied, but not their strings. The
 * limit on open files is raised as far as it goes. */
struct error *recorder_create(const struct record_settings *settings, const struct record_subject *subject,
                              struct recorder **out);
/* Without recorder_begin(), this leaves the output path as it was found. */
void recorder_destroy(struct recorder *recorder);

const char *recorder_path(const struct recorder *recorder);

/* Opens the socket at which images announce themselves, and fills in what they need to reach it. */
struct error *recorder_listen(struct recorder *recorder, struct region_invitation *invitation);

/* Records a process that did not announce itself. `shmid` is the first chunk of its region, or -1 if it has no runtime.
 * All that the region has counted so far is recorded. If a reset replaces the region, the recorder follows. */
struct error *recorder_add_process(struct recorder *recorder, pid_t pid, int shmid, struct image **out);

/* Finds the first chunk of the process's current region among its SysV segments; -1 if there is none. */
int recorder_find_region(pid_t pid);

/* The recording is under way: the file is kept, and the clocks of checkpoints and of the duration start. */
void recorder_begin(struct recorder *recorder);

/* Waits for up to `timeout_ms` (-1: until something happens), and does what is due. */
void recorder_step(struct recorder *recorder, int timeout_ms);

/* From now on, calls back as modules are symbolized, which is the one step that can be slow. */
void recorder_show_progress(struct recorder *recorder, void (*show)(const char *label, uint64_t done, uint64_t total));

/* Makes a checkpoint at once. In a callback, use recorder_request_checkpoint() instead. */
void recorder_checkpoint(struct recorder *recorder);

/* Tells the recorder that its child is about to be reaped, while its CPU clock can still be read. Returns whether
 * the child is in the recording. */
bool recorder_process_ended(struct recorder *recorder, pid_t pid, int wait_status);
/* Reports an orphan of the program that has ended and is not in the recording. */
void recorder_report_unrecorded_orphan(struct recorder *recorder, int wait_status);
/* Adds the user time that the kernel gives for a reaped child, which covers all that the child itself has reaped. */
void recorder_add_reaped_time(struct recorder *recorder, uint64_t user_time);
/* The same for its page faults. */
void recorder_add_reaped_faults(struct recorder *recorder, uint64_t faults);

/* Whether an image of this process is being recorded. */
bool recorder_follows(const struct recorder *recorder, pid_t pid);
/* Returns that image, or NULL. It lasts until the next step. */
struct image *recorder_image_of(const struct recorder *recorder, pid_t pid);

/* Counts the images whose process is not known to have ended. */
size_t recorder_live_images(const struct recorder *recorder);
size_t recorder_total_images(const struct recorder *recorder);
bool recorder_has_phases(const struct recorder *recorder);

/* Whether a collector has taken up the sampling of an image without a region. */
bool image_is_sampled_outside(const struct image *image);

/* The pid of the child that the recorder runs for the provenance, or 0. */
pid_t recorder_helper(const struct recorder *recorder);

/* Returns false once the duration has passed, a write has failed or recorder_finish() was called. The file is then
 * closed. Further steps only switch off the images that still announce themselves. */
bool recorder_is_recording(const struct recorder *recorder);

/* Ends the recording, if it has not ended, and switches off the images that go on running. Returns the error that cut
 * it short, once. */
struct error *recorder_finish(struct recorder *recorder);
