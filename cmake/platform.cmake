# Refuses the platforms that Sonde cannot run on, and picks each folder's sources for this CPU.

set(SONDE_CPUS x86_64 aarch64)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR IN_LIST SONDE_CPUS)
    message(FATAL_ERROR "Sonde needs Linux on x86_64 or aarch64, not ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

include(CheckCSourceCompiles)
check_c_source_compiles("#include <features.h>
    _Static_assert(__GLIBC__ > 2 || __GLIBC_MINOR__ >= 31, \"\");
    int main(void) {}" SONDE_HAVE_GLIBC)
if(NOT SONDE_HAVE_GLIBC)
    message(FATAL_ERROR "Sonde needs glibc 2.31 or newer, as in Debian 11 and Ubuntu 20.04.")
endif()

# sonde_sources(OUT PATTERN...): the files that match, less those whose name ends in another CPU's.
function(sonde_sources out)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
    foreach(cpu IN LISTS SONDE_CPUS)
        if(NOT cpu STREQUAL CMAKE_SYSTEM_PROCESSOR)
            list(FILTER sources EXCLUDE REGEX "_${cpu}\\.[cS]$")
        endif()
    endforeach()
    set(${out} ${sources} PARENT_SCOPE)
endfunction()
