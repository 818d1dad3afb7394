/* Copies the table in store/sources.h into a recording. The build uses this for the blank recordings too. */
#pragma once

#include <sqlite3.h>

/* Adds the rows of `counter` and `metric` that the database lacks. Returns SQLite's result code. */
int write_sources(sqlite3 *database);
