/* Keeps `signals_ignored` (os/signal_mask.h) up to date, so that the runtime never blocks a signal that nobody handles.
 *
 * The kernel drops such a signal as it is sent, unless the thread that it is sent to has it blocked. Then it wakes
 * another thread to drop it, and if that one is in epoll_wait() or a call like it, the call fails with EINTR. For
 * example, a child's end sends SIGCHLD to the thread that forked it, which may just be taking a sample. */
#pragma once

/* Asks the kernel about every signal. */
void ignored_signals_read_all(void);

/* Call these around a change of a signal's action. Meanwhile the signal counts as handled. */
void ignored_signals_before_change(int signal);
void ignored_signals_after_change(int signal);

/* Finds the handlers that were installed where no hook could see it, as by sigset() or an inline system call. */
void ignored_signals_verify(void);
