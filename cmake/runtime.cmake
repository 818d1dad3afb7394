# libsonde, which runs inside other people's programs. It links libc alone and is never sanitized.

sonde_sources(runtime_sources src/runtime/*.c src/runtime/*.S)
sonde_sources(unwind_sources src/unwind/*.c src/unwind/*.S)
if(NOT runtime_sources AND NOT unwind_sources)
    return()
endif()

set(allocator_functions malloc calloc realloc free aligned_alloc posix_memalign strdup strndup)
list(TRANSFORM allocator_functions PREPEND -fno-builtin- OUTPUT_VARIABLE no_allocator_builtins)

add_library(runtime_objects OBJECT ${runtime_sources} ${unwind_sources})
target_compile_options(runtime_objects PRIVATE
    -fPIC -fvisibility=hidden -fno-plt -fno-semantic-interposition -fasynchronous-unwind-tables
    -ftls-model=initial-exec                # the other models may call malloc
    -fno-stack-protector -U_FORTIFY_SOURCE  # both abort the host
    ${no_allocator_builtins})

add_library(runtime SHARED $<TARGET_OBJECTS:runtime_objects>)
set_target_properties(runtime PROPERTIES OUTPUT_NAME sonde SOVERSION 1 VERSION ${PROJECT_VERSION})
target_link_options(runtime PRIVATE LINKER:-z,now,-z,nodelete,-z,noexecstack,-z,defs,--as-needed)

file(GLOB version_script CONFIGURE_DEPENDS src/runtime/libsonde.map)
if(version_script)
    target_link_options(runtime PRIVATE "LINKER:--version-script=${version_script}")
    set_target_properties(runtime PROPERTIES LINK_DEPENDS "${version_script}")
endif()

# LD_PRELOAD cannot hold a path with a space. There, this folder goes on LD_LIBRARY_PATH, and brings nothing else along.
file(MAKE_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde")
file(CREATE_LINK ../libsonde.so.1 "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde/libsonde.so.1" SYMBOLIC)
