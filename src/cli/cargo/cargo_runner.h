/* Makes Sonde the "runner" through which cargo starts the programs that it has built, so that neither cargo nor the
 * compiler is recorded. The record options reach the runner in the environment. */
#pragma once

#include "cli/cargo/cargo_words.h"

/* The subcommand with which cargo calls back. */
#define CARGO_RUNNER_WORD "runner"

/* Sets the variables that give cargo its runner and turn debug information on, and returns cargo's command line, which
 * ends with NULL and lives as long as the process. With `shared`, every program adds to that recording, quietly. */
struct error *cargo_runner_prepare(const struct cargo_words *words, const char *shared, char ***command);

/* Tells whether a runner has written to the shared recording. */
bool cargo_runner_has_recorded(const char *shared);

/* Is the runner: becomes `sonde run` for this program. It returns only on failure. */
struct error *cargo_runner_exec(char **program);
