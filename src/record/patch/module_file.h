/* The file of a module for which plans are wanted, given as a descriptor. */
#pragma once

#include "base/cleanup.h"
#include "symbols/elf_file.h"

DEFINE_CLEANUP(elf_file_close, struct elf_file *)

/* Gives a number that differs between any two files, and between two states of one. False if it is no regular file. */
bool module_file_identify(int fd, uint64_t *identity);

/* The file gets its real path, beside which its debug file may lie. NULL if it is not an ELF file. */
struct elf_file *module_file_open(int fd);
