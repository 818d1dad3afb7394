# Makes libsonde.a from the runtime's objects, and the file of linker options that goes with it.
#
# The objects become one, whose internal names are local, so that none can clash with the program's. Each hook NAME is
# renamed __wrap_NAME, and gets a line --wrap=NAME in the options.

function(run)
    execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output RESULT_VARIABLE status)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "${ARGV0} failed: ${status}")
    endif()
    set(output "${output}" PARENT_SCOPE)
endfunction()

run(${LINKER} -r -T ${SCRIPT} -o ${OBJECT} ${OBJECTS})
run(${OBJCOPY} --localize-hidden --localize-symbol=__asan_default_options ${OBJECT})

run(${NM} --extern-only --defined-only --portability ${OBJECT})
string(REGEX MATCHALL "[^\n]+" hooks "${output}")
list(TRANSFORM hooks REPLACE " .*" "")
list(FILTER hooks EXCLUDE REGEX "^(sonde_|__cyg_profile_)")
list(TRANSFORM hooks REPLACE "^(.+)$" "--redefine-sym=\\1=__wrap_\\1" OUTPUT_VARIABLE renamings)
run(${OBJCOPY} ${renamings} ${OBJECT})

file(REMOVE ${ARCHIVE})
run(${AR} rcsD ${ARCHIVE} ${OBJECT})

# A static program gets no index of its unwind tables unless it asks.
list(TRANSFORM hooks PREPEND "--wrap=")
list(JOIN hooks "\n" wraps)
file(WRITE ${OPTIONS} "--eh-frame-hdr\n--undefined=sonde_reset\n${wraps}\n")
