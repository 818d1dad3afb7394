cmake_minimum_required(VERSION 3.18)
project(sonde VERSION 1.0.0 LANGUAGES C ASM
    DESCRIPTION "CPU, memory and call profiler for native Linux programs")

option(SONDE_WERROR "Treat warnings as errors" OFF)
option(SONDE_RUNTIME_ONLY "Build only libsonde and the unit tests that need no tool side, as for a cross build" OFF)
option(SONDE_FUZZ "Build the libFuzzer targets in tests/fuzz (needs clang)" OFF)
set(SONDE_SANITIZE "" CACHE STRING "Sanitizers for the tool side, such as address,undefined")

include(cmake/platform.cmake)
include(cmake/generate.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
if(NOT CMAKE_BUILD_TYPE)
    add_compile_options(-O2 -g)
endif()

include_directories(src include)
add_compile_definitions(_GNU_SOURCE SONDE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat-security -Wno-missing-field-initializers
    -Werror=implicit-function-declaration $<$<BOOL:${SONDE_WERROR}>:-Werror>)

include(cmake/runtime.cmake)
if(NOT SONDE_RUNTIME_ONLY)
    include(cmake/tool.cmake)
    include(cmake/install.cmake)
    include(cmake/package.cmake)
endif()
include(cmake/tests.cmake)
