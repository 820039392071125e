# find_package(utracefs) defines utracefs::probes, the engine, and utracefs::agent, the library
# that traced programs preload.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(Zydis)
pkg_check_modules(URCU REQUIRED IMPORTED_TARGET liburcu-bp)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf liblzma)

include(${CMAKE_CURRENT_LIST_DIR}/utracefs-targets.cmake)
