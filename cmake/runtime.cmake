# libsonde, which runs inside other people's programs. It links libc alone and is never sanitized.

sonde_sources(runtime_sources src/runtime/*.c src/runtime/*.S src/unwind/*.c src/unwind/*.S)

# The shared library and the archive differ in how they find the functions that they hide.
set(shared_only "/src/runtime/(heap/deep_binding.*|os/dynsym|heap/hooks_new|inject/.*|linkage|next|patch/plans|trace/patched_.*)\\.[cS]$")
set(archive_only "/src/runtime/archive/")
set(shared_sources ${runtime_sources})
set(archive_sources ${runtime_sources})
list(FILTER shared_sources INCLUDE REGEX "${shared_only}")
list(FILTER archive_sources INCLUDE REGEX "${archive_only}")
list(FILTER runtime_sources EXCLUDE REGEX "${shared_only}|${archive_only}")

set(allocator_functions malloc calloc realloc free aligned_alloc posix_memalign strdup strndup)
list(TRANSFORM allocator_functions PREPEND -fno-builtin- OUTPUT_VARIABLE no_allocator_builtins)

foreach(part runtime shared archive)
    add_library(${part}_objects OBJECT ${${part}_sources})
    target_compile_options(${part}_objects PRIVATE
        -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition -fasynchronous-unwind-tables
        -ftls-model=initial-exec                # the other models may call malloc
        -fno-stack-protector -U_FORTIFY_SOURCE  # both abort the host
        -fno-lto                                # the archive is made by renaming symbols
        ${no_allocator_builtins})
endforeach()

# These hooks run while the program's vector registers hold its values.
set_source_files_properties(src/runtime/trace/patched_hooks_x86_64.c PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)

set(version_script "${PROJECT_SOURCE_DIR}/src/runtime/libsonde.map")
add_library(runtime SHARED $<TARGET_OBJECTS:runtime_objects> $<TARGET_OBJECTS:shared_objects>)
set_target_properties(runtime PROPERTIES
    OUTPUT_NAME sonde SOVERSION 1 VERSION ${PROJECT_VERSION} LINK_DEPENDS "${version_script}")
target_link_options(runtime PRIVATE
    LINKER:-z,now,-z,nodelete,-z,noexecstack,-z,defs,--as-needed,--entry=injection_entry
    "LINKER:--version-script=${version_script}")
# Before glibc 2.34 these are libraries apart. The runtime forwards calls to them, so they must be loaded with it.
target_link_libraries(runtime PRIVATE -Wl,--no-as-needed pthread dl -Wl,--as-needed)

set(archive "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libsonde.a")
set(archive_options "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libsonde.wrap")
set(archive_script "${PROJECT_SOURCE_DIR}/src/runtime/archive/archive.ld")
add_custom_command(OUTPUT "${archive}" "${archive_options}"
    COMMAND ${CMAKE_COMMAND} "-DLINKER=${CMAKE_LINKER}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DNM=${CMAKE_NM}" "-DAR=${CMAKE_AR}"
        "-DOBJECTS=$<TARGET_OBJECTS:runtime_objects>;$<TARGET_OBJECTS:archive_objects>" "-DSCRIPT=${archive_script}"
        -DOBJECT=sonde.o "-DARCHIVE=${archive}" "-DOPTIONS=${archive_options}"
        -P "${PROJECT_SOURCE_DIR}/cmake/make_archive.cmake"
    DEPENDS runtime_objects archive_objects $<TARGET_OBJECTS:runtime_objects> $<TARGET_OBJECTS:archive_objects>
        "${archive_script}" cmake/make_archive.cmake
    VERBATIM)
add_custom_target(archive ALL DEPENDS "${archive}")

# LD_PRELOAD cannot hold a path with a space. There, this folder goes on LD_LIBRARY_PATH, and brings nothing else along.
file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde")
file(CREATE_LINK ../libsonde.so.1 "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde/libsonde.so.1" SYMBOLIC)
