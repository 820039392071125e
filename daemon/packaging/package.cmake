# What `cmake --install` installs beside the library, and the .deb that cpack makes of it all.
set(here ${CMAKE_CURRENT_LIST_DIR})
install(TARGETS utracefs RUNTIME DESTINATION bin)
install(FILES ${here}/utracefs.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${here}/completion.bash RENAME utracefs
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${here}/utracefs.service DESTINATION lib/systemd/user)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "utracefs <utracefs@localhost>" CACHE STRING "The .deb's maintainer")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Serves kprobe_events, trace and their kin over FUSE, for probes that it\n"
  "patches into running programs. It needs no root and no kernel tracing.")
string(JOIN "" CPACK_DEBIAN_PACKAGE_DESCRIPTION ${CPACK_DEBIAN_PACKAGE_DESCRIPTION})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS fuse3)
# It is loaded with dlopen. Debian 13 has it under the second name.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1 | libdebuginfod1t64")
string(JOIN ", " CPACK_DEBIAN_PACKAGE_SUGGESTS trace-cmd linux-perf
  libdw-dev libfmt-dev libiberty-dev liblzma-dev liburcu-dev libzydis-dev libzycore-dev pkgconf)
include(CPack)
