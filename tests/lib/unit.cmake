# unit/*_test.cpp make one binary, unit_tests. Each is also a target of its own, NAME_test, which
# builds only the libraries that it includes and the programs that a "// needs:" line names.
find_package(Zydis REQUIRED)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf liblzma)
pkg_check_modules(TRACEEVENT REQUIRED IMPORTED_TARGET libtraceevent)

add_library(unit_support INTERFACE)
target_link_libraries(unit_support INTERFACE utracefs_probes GTest::gmock_main rapidcheck
  Zydis::Zydis PkgConfig::ELFUTILS PkgConfig::TRACEEVENT)
target_compile_options(unit_support INTERFACE -O0)
target_compile_definitions(unit_support INTERFACE
  UTRACEFS_TEST_PROGRAMS="${programs_dir}"
  UTRACEFS_AGENT_DIR="${UTRACEFS_AGENT_BUILD_DIR}"
  UTRACEFS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
foreach(source IN LISTS unit_sources)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(${name} PRIVATE unit_support)
  foreach(layer daemon fs)
    file(STRINGS ${source} included REGEX "^#include \"${layer}/")
    if(included)
      target_link_libraries(${name} PRIVATE utracefs_${layer})
    endif()
  endforeach()
  read_directive(needs ${source} needs)
  if(needs AND NOT UTRACEFS_PROGRAMS_FROM)
    list(TRANSFORM needs PREPEND program_)
    add_dependencies(${name} ${needs})
  endif()
endforeach()

# Instrumenting them all would take CI past its time. The fuzzers put the parsers under sanitizers.
if(UTRACEFS_SANITIZE)
  list(FILTER unit_sources INCLUDE REGEX "/(engine|job|pool)_test.cpp$")
endif()
if(unit_sources)
  add_executable(unit_tests ${unit_sources})
  target_link_libraries(unit_tests PRIVATE
    utracefs_daemon unit_support)
  add_dependencies(unit_tests programs)
  include(GoogleTest)
  gtest_discover_tests(unit_tests TEST_PREFIX unit/ DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 120 LABELS unit ENVIRONMENT "RC_PARAMS=seed=1"
    ENVIRONMENT_MODIFICATION "TSAN_OPTIONS=set:suppressions=${CMAKE_CURRENT_LIST_DIR}/tsan.supp")
endif()
