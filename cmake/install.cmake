# The installed tree. Nothing in it holds its own path, so it can be moved. The library's folder is always lib/,
# because that is where `sonde` looks for it.

install(TARGETS sonde DESTINATION bin)
install(FILES "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cargo-sonde" DESTINATION bin)
install(TARGETS runtime EXPORT sonde DESTINATION lib INCLUDES DESTINATION include)
install(FILES "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sonde/libsonde.so.1" DESTINATION lib/sonde)
install(FILES "${archive}" "${archive_options}" DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY bindings/rust/src DESTINATION share/sonde/rust)
install(FILES bindings/rust/Cargo.toml DESTINATION share/sonde/rust)

install(DIRECTORY docs DESTINATION share/doc/sonde OPTIONAL)
install(DIRECTORY examples DESTINATION share/doc/sonde OPTIONAL PATTERN target EXCLUDE PATTERN "*.sonde" EXCLUDE)
install(FILES README.md DESTINATION share/doc/sonde OPTIONAL)
install(FILES LICENSE DESTINATION share/doc/sonde RENAME copyright)

foreach(name sonde.pc sonde-static.pc)
    configure_file(packaging/${name}.in ${name} @ONLY)
    install(FILES "${PROJECT_BINARY_DIR}/${name}" DESTINATION lib/pkgconfig)
endforeach()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(SondeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
set_target_properties(runtime PROPERTIES EXPORT_NAME sonde)
add_library(static INTERFACE)
target_link_libraries(static INTERFACE "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/libsonde.a>" pthread dl)
target_link_options(static INTERFACE "$<INSTALL_INTERFACE:-Wl,@$<INSTALL_PREFIX>/lib/libsonde.wrap>")
install(TARGETS static EXPORT sonde INCLUDES DESTINATION include)
install(EXPORT sonde NAMESPACE Sonde:: FILE SondeConfig.cmake DESTINATION lib/cmake/Sonde)
install(FILES "${PROJECT_BINARY_DIR}/SondeConfigVersion.cmake" DESTINATION lib/cmake/Sonde)

# `sonde` writes its own man pages and completions.
set(share "${PROJECT_BINARY_DIR}/share")
set(completions bash-completion/completions/sonde zsh/site-functions/_sonde fish/vendor_completions.d/sonde.fish)
set(shells bash zsh fish)
foreach(shell file IN ZIP_LISTS shells completions)
    get_filename_component(folder "${share}/${file}" DIRECTORY)
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(TARGET sonde POST_BUILD COMMAND sonde completions ${shell} > "${share}/${file}" VERBATIM)
endforeach()
add_custom_command(TARGET sonde POST_BUILD COMMAND sonde manual --man "${share}/man/man1" VERBATIM)
install(DIRECTORY "${share}/" DESTINATION share)
