# Installs the engine as the CMake package utracefs.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/utracefs)
set(include_dir ${CMAKE_INSTALL_INCLUDEDIR}/utracefs)

set_target_properties(utracefs_probes PROPERTIES EXPORT_NAME probes)
install(TARGETS utracefs_probes EXPORT utracefs-targets INCLUDES DESTINATION ${include_dir})
set_target_properties(utracefs_agent PROPERTIES EXPORT_NAME agent)
install(TARGETS utracefs_agent EXPORT utracefs-targets LIBRARY DESTINATION ${UTRACEFS_AGENT_DIR})

file(GLOB public_headers RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.h base/*.h arch/registers.h
  arch/x86_64/registers.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${include_dir}/probes/${folder})
endforeach()
# Programs written against the first release include it by this path.
install(FILES arch/registers.h DESTINATION ${include_dir}/probes/x86_64)

install(EXPORT utracefs-targets NAMESPACE utracefs:: DESTINATION ${package_dir})
write_basic_package_version_file(utracefs-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES utracefs-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/utracefs-config-version.cmake
  DESTINATION ${package_dir})
