/* Shows the slowest single calls. */
#pragma once

#include "analysis/standing.h"
#include "analysis/trace/slowest.h"
#include "text/table.h"

/* Prints to stdout. CSV has only the heaviest part of each call's time. */
void slowest_print(const struct slowest *slowest, const struct standing *standing, enum output_format format);
