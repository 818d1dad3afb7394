# The `sonde` executable. All but its main() is a static library, which the unit tests and fuzzers link too.

sonde_sources(tool_sources src/*.c src/*.S)
list(FILTER tool_sources EXCLUDE REGEX "/src/(runtime/.*|cli/main\\.c)$")
add_library(tool STATIC ${tool_sources})

sonde_registry(tool command src/cli/commands/cmd_)

set(schema_folder "${PROJECT_SOURCE_DIR}/src/store/schema")
file(GLOB_RECURSE schema RELATIVE "${schema_folder}" CONFIGURE_DEPENDS "${schema_folder}/*.sql")
list(REMOVE_ITEM schema core.sql views.sql)
file(GLOB views RELATIVE "${schema_folder}" CONFIGURE_DEPENDS "${schema_folder}/views.sql")
set(schema core.sql ${schema} ${views})
list(TRANSFORM schema PREPEND "${schema_folder}/")
add_executable(make_blank cmake/make_blank.c src/store/sources.c src/store/write_sources.c)
target_link_libraries(make_blank PRIVATE sqlite3)
set_target_properties(make_blank PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${SONDE_GENERATED}")
add_custom_command(OUTPUT "${SONDE_GENERATED}/blank.c" DEPENDS make_blank ${schema} VERBATIM
    COMMAND make_blank "${SONDE_GENERATED}/blank.c" ${schema})
target_sources(tool PRIVATE "${SONDE_GENERATED}/blank.c")

set(formats_folder "${PROJECT_SOURCE_DIR}/src/store/earlier_formats")
file(GLOB formats RELATIVE "${formats_folder}" CONFIGURE_DEPENDS "${formats_folder}/*.sql")
sonde_embed(tool embedded_earlier_formats "${formats_folder}" ${formats})

# The folders are named, so that no build walks through node_modules.
set(web_folder "${PROJECT_SOURCE_DIR}/web")
file(GLOB web RELATIVE "${web_folder}" CONFIGURE_DEPENDS web/*.html web/*.css web/*.js web/*.svg
    web/model/*.js web/views/*.js web/widgets/*.js)
list(FILTER web EXCLUDE REGEX "\\.(config\\.js|d\\.ts)$")
sonde_embed(tool embedded_web "${web_folder}" ${web})

# Capstone, libcurl, libmicrohttpd and ncursesw are loaded when a command needs them: see base/dynamic.h.
# Before glibc 2.34, pthread, dl, rt and util are libraries apart from libc.
target_link_libraries(tool PUBLIC deflate dw elf iberty sqlite3 z zstd lzma m pthread dl rt util)
target_link_options(tool PUBLIC LINKER:--as-needed)

if(SONDE_SANITIZE)
    target_compile_options(tool PUBLIC -O1 -fsanitize=${SONDE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(tool PUBLIC -fsanitize=${SONDE_SANITIZE})
else()
    target_compile_options(tool PUBLIC -fstack-protector-strong)
endif()

add_executable(sonde src/cli/main.c)
target_link_libraries(sonde PRIVATE tool)
add_custom_command(TARGET sonde POST_BUILD VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E create_symlink sonde "$<TARGET_FILE_DIR:sonde>/cargo-sonde")
