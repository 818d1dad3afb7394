/* What depends on how the runtime came into the program. linkage.c is for libsonde.so; archive/ has its counterpart for
 * libsonde.a, with a next.c and a dynsym.c of its own. */
#pragma once

#include "runtime/runtime.h"

/* The name of an ELF note by which an executable says that it has libsonde.a in it. */
#define LINKAGE_NOTE_NAME "Sonde"

/* Whether an image can start yet. Until then the hooks only forward. */
bool linkage_is_ready(void);

/* From the runtime's constructor. */
void linkage_on_load(void);

/* Part of starting the first image, after modules_init(). False if another copy of the runtime does the work. */
bool linkage_begin(void);
