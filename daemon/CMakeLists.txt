find_package(CLI11 REQUIRED)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/daemon/main.cpp$")
add_library(utracefs_daemon STATIC ${sources})
target_link_libraries(utracefs_daemon PUBLIC utracefs_fs PRIVATE CLI11::CLI11 PkgConfig::LIBELF)
target_compile_definitions(utracefs_daemon PRIVATE
  UTRACEFS_VERSION="${PROJECT_VERSION}" UTRACEFS_AGENT_DIR="${UTRACEFS_AGENT_DIR}")
# CLI11 is slow to instrument. The linker may take this file's copies of the standard templates for
# the whole program, so it stays optimized in a release.
if(UTRACEFS_SANITIZE)
  set_source_files_properties(command_line.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O0;-fno-sanitize=undefined")
endif()

add_executable(utracefs main.cpp)
target_link_libraries(utracefs PRIVATE utracefs_daemon)
set_target_properties(utracefs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(TARGET utracefs_agent)
  add_dependencies(utracefs utracefs_agent)
endif()

include(packaging/package.cmake)
