/* The signal with which the runtime samples and stops threads. runtime/cpu/signals.h tells why it is this one.
 * Assembly includes this file too. */
#pragma once

#define SONDE_SIGNAL 32
