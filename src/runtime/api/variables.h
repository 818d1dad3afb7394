/* The SONDE_* variables, by which the environment switches on a runtime that has no launcher. */
#pragma once

#include "runtime/runtime.h"

/* Returns what they ask for. With SONDE_OUTPUT it starts a detached recorder, whose invitation then holds the settings.
 *
 * A bad value is the one thing that the runtime reports on stderr. It is then emptied, so that the programs which this
 * one starts do not report it again. */
struct region_settings variables_read(char **environment);

/* Whether SONDE_CONTROL asks for the helper thread, which it may under a launcher too. Signals must be blocked. */
bool variables_ask_for_thread(char **environment);
