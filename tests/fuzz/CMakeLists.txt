# Each NAME_fuzzer.cpp is a target. scripts/fuzz builds them with Clang, in a tree of their own.
find_package(Zydis REQUIRED)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf liblzma)

file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(fuzzer IN LISTS fuzzers)
  cmake_path(GET fuzzer STEM name)
  add_executable(${name} ${fuzzer})
  target_link_libraries(${name} PRIVATE utracefs_fs Zydis::Zydis PkgConfig::ELFUTILS)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
