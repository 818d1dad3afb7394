/* Asks the recorder what to patch in each module, before any of the module's code has run. */
#pragma once

#include "runtime/runtime.h"

/* For the modules that were loaded with the program. It is part of starting the first image. */
void plans_begin(void);

/* Tells a new region which functions could not be patched for tracing. */
void plans_publish(void);
