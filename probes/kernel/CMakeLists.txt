# A library of its own, so that users of the installed engine need no libtracefs.
pkg_check_modules(TRACEFS REQUIRED IMPORTED_TARGET libtracefs libtraceevent)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(utracefs_kernel STATIC ${sources})
target_link_libraries(utracefs_kernel PUBLIC utracefs_probes PRIVATE PkgConfig::TRACEFS)
