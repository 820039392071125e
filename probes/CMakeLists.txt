find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Zydis REQUIRED)
pkg_check_modules(URCU REQUIRED IMPORTED_TARGET liburcu-bp)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf liblzma)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/probes/agent/[^/]*$")
list(FILTER sources EXCLUDE REGEX "/probes/kernel/[^/]*$")
add_library(utracefs_probes STATIC ${sources})
target_include_directories(utracefs_probes PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(utracefs_probes PUBLIC cxx_std_20)
target_link_libraries(utracefs_probes
  PUBLIC fmt::fmt Threads::Threads $<BUILD_INTERFACE:utracefs_sanitizers>
    $<BUILD_INTERFACE:Boost::headers>
  PRIVATE Zydis::Zydis PkgConfig::URCU PkgConfig::ELFUTILS iberty)

add_subdirectory(agent)
add_subdirectory(kernel)

include(install.cmake)
