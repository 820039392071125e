pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(utracefs_fs STATIC ${sources})
target_link_libraries(utracefs_fs PUBLIC utracefs_kernel utracefs_probes PRIVATE PkgConfig::FUSE)
