find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

set(UTRACEFS_PROGRAMS_FROM "" CACHE PATH "Another build tree, whose test programs this one uses")
if(UTRACEFS_PROGRAMS_FROM)
  set(programs_dir ${UTRACEFS_PROGRAMS_FROM}/tests/programs)
else()
  set(programs_dir ${CMAKE_CURRENT_BINARY_DIR}/programs)
endif()

# Sets `result` to the words of every "// KEY: ..." line of a source file.
function(read_directive result source key)
  file(STRINGS ${source} lines REGEX "^// ${key}: ")
  list(TRANSFORM lines REPLACE "^// ${key}: " "")
  list(JOIN lines " " text)
  string(REPLACE "@DIR@" "${CMAKE_CURRENT_SOURCE_DIR}/programs" text "${text}")
  separate_arguments(words UNIX_COMMAND "${text}")
  set(${result} ${words} PARENT_SCOPE)
endfunction()

add_custom_target(programs)
if(NOT UTRACEFS_PROGRAMS_FROM)
  include(lib/programs.cmake)
endif()
include(lib/unit.cmake)
include(lib/e2e.cmake)

add_subdirectory(bench EXCLUDE_FROM_ALL)
