# A project of its own, for Clang; scripts/fuzz drives it.
#
# A fuzzer is built from the sources whose headers it reaches, and from any that a
# "// sources: PATTERNS" line names, relative to the top of the tree.
cmake_minimum_required(VERSION 3.25)
project(utracefs_fuzzers LANGUAGES CXX)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(Zydis REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET libdw libelf liburcu-bp fuse3)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer,address,undefined
  -fno-sanitize-recover=all -ffunction-sections)
add_link_options(-fsanitize=fuzzer,address,undefined -Wl,--gc-sections)
include_directories(${root})
link_libraries(fmt::fmt Zydis::Zydis PkgConfig::LIBRARIES)

function(find_sources result fuzzer)
  file(STRINGS ${fuzzer} patterns REGEX "^// sources: ")
  string(REGEX MATCHALL "[a-z]+/[^ ;]+" patterns "${patterns}")
  list(TRANSFORM patterns PREPEND ${root})
  file(GLOB pending ${fuzzer} ${patterns})
  while(pending)
    list(POP_FRONT pending file)
    if(file IN_LIST reached OR NOT EXISTS ${file})
      continue()
    endif()
    list(APPEND reached ${file})
    file(STRINGS ${file} headers REGEX "^#include \"")
    list(TRANSFORM headers REPLACE "^#include \"([^\"]*)\".*" "${root}\\1")
    list(TRANSFORM headers REPLACE "\\.h$" ".cpp" OUTPUT_VARIABLE sources)
    list(FILTER sources EXCLUDE REGEX "/probes/agent/[^/]*$")
    list(APPEND pending ${headers} ${sources})
  endwhile()
  set(${result} ${reached} PARENT_SCOPE)
endfunction()

file(GLOB fuzzers *_fuzzer.cpp)
foreach(fuzzer IN LISTS fuzzers)
  cmake_path(GET fuzzer STEM name)
  find_sources(sources ${fuzzer})
  add_executable(${name} ${sources})
endforeach()
