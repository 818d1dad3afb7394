/* SONDE_CONTROL=thread: a helper thread that serves the mailbox, for a program that may not allocate for hours. */
#pragma once

/* Starts it if the environment asks, and again in each forked child. For the library's constructor. */
void control_thread_init(void);
