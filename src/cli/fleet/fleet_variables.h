/* The settings of `serve` and --push that stay off the command line, where any user could read them. */
#pragma once

#include "base/error.h"

/* Each is NULL unless it is set and not empty. */
struct fleet_variables {
    char *serve_token;
    char *service, *labels, *tenant, *user, *password, *token;
};

/* Reads the environment, and removes the credentials from it. */
void fleet_variables_init(struct fleet_variables *variables);
void fleet_variables_deinit(struct fleet_variables *variables);
DEFINE_DEINIT(fleet_variables_deinit, struct fleet_variables)

/* Overrides them with a file of NAME=VALUE lines, as systemd's EnvironmentFile or a shell would read a simple one. */
struct error *fleet_variables_read(struct fleet_variables *variables, const char *path);

/* Overrides the server's token with a file's one line. */
struct error *fleet_variables_read_token(struct fleet_variables *variables, const char *path);
