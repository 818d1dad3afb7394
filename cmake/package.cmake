# `make package`: a .deb and a tarball of the installed tree.

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The Sonde project")
set(CPACK_PACKAGE_FILE_NAME "sonde-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_DESCRIPTION "Sonde shows where an unmodified C, C++ or Rust program spends CPU time, holds
and leaks memory, and makes its calls. It needs no rebuild and no root.")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
find_file(SONDE_CAPSTONE_HEADER capstone/capstone.h)
file(STRINGS "${SONDE_CAPSTONE_HEADER}" capstone_version REGEX "^#define CS_API_MAJOR ")
string(REGEX MATCH "[0-9]+" capstone_version "${capstone_version}")
# dpkg-shlibdeps cannot see the libraries that are loaded on demand. The second names are those from Debian 13 on.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libcapstone${capstone_version}, libcurl4 | libcurl4t64, libmicrohttpd12 | libmicrohttpd12t64, libncursesw6")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1 | libdebuginfod1t64, libc6-dbg")

include(CPack)
