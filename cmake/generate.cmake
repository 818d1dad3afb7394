# C sources that the build writes.

set(SONDE_GENERATED "${PROJECT_BINARY_DIR}/generated")

# sonde_registry(TARGET TYPE PREFIX): each file PREFIXname.c, in that folder or below, defines
# `const struct TYPE TYPE_name`. This defines `const struct TYPE *const all_TYPEs[]`, which lists them by name and ends with NULL.
function(sonde_registry target type prefix)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS "${prefix}*.c")
    list(TRANSFORM files REPLACE ".*/" "")
    list(SORT files)
    get_filename_component(stem "${prefix}" NAME)
    set(declarations "")
    set(addresses "")
    foreach(file IN LISTS files)
        string(REGEX REPLACE "^${stem}(.*)\\.c$" "${type}_\\1" symbol "${file}")
        string(APPEND declarations "extern const struct ${type} ${symbol};\n")
        string(APPEND addresses "&${symbol}, ")
    endforeach()
    set(output "${SONDE_GENERATED}/all_${type}s.c")
    file(CONFIGURE OUTPUT "${output}"
        CONTENT "${declarations}const struct ${type} *const all_${type}s[] = {${addresses}0};\n")
    target_sources(${target} PRIVATE "${output}")
endfunction()

# sonde_embed(TARGET SYMBOL FOLDER FILE...): defines `const struct embedded_file SYMBOL[]` (base/embedded.h) with the
# files, which are named relative to FOLDER, in the order given.
function(sonde_embed target symbol folder)
    set(output "${SONDE_GENERATED}/${symbol}.c")
    set(script "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
    list(TRANSFORM ARGN PREPEND "${folder}/" OUTPUT_VARIABLE paths)
    add_custom_command(OUTPUT "${output}" DEPENDS ${paths} "${script}" VERBATIM
        COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${output}" "-DSYMBOL=${symbol}" "-DFOLDER=${folder}" "-DNAMES=${ARGN}"
                -P "${script}")
    target_sources(${target} PRIVATE "${output}")
endfunction()
