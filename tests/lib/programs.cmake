# The programs that tests trace. They are never sanitized.
#
# programs/NAME.cpp is the target program_NAME, and lib*.cpp is a shared library. A source may hold:
#   // compile: FLAGS   added after the usual ones, so they win; @DIR@ is the folder of the sources
#   // link: FLAGS      likewise; a word such as libNAME links to that test library
#   // needs: NAMES     other programs or libraries to build with it
function(add_test_program source)
  cmake_path(GET source STEM name)
  set(target program_${name})
  if(name MATCHES "^lib")
    add_library(${target} SHARED ${source})
  else()
    add_executable(${target} ${source})
    target_link_options(${target} PRIVATE -fuse-ld=bfd)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} PREFIX "" UNITY_BUILD OFF BUILD_RPATH_USE_ORIGIN ON
    RUNTIME_OUTPUT_DIRECTORY ${programs_dir} LIBRARY_OUTPUT_DIRECTORY ${programs_dir})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})

  read_directive(compile ${source} compile)
  read_directive(link ${source} link)
  read_directive(needs ${source} needs)
  list(TRANSFORM link PREPEND program_ REGEX "^lib")
  list(TRANSFORM needs PREPEND program_)
  target_compile_options(${target} PRIVATE -O2 ${compile})
  target_link_libraries(${target} PRIVATE ${link})
  add_dependencies(programs ${target})
  if(needs)
    add_dependencies(${target} ${needs})
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
endfunction()

file(GLOB program_sources CONFIGURE_DEPENDS programs/*.cpp)
foreach(source IN LISTS program_sources)
  add_test_program(${source})
endforeach()

set(conformance ${CMAKE_CURRENT_SOURCE_DIR}/conformance)
add_custom_command(OUTPUT ${programs_dir}/conformance/fixture.sym
  COMMAND ${conformance}/build ${programs_dir}/conformance
  DEPENDS ${conformance}/build ${conformance}/fixture.c ${conformance}/put.c)
add_custom_target(conformance_fixture ALL DEPENDS ${programs_dir}/conformance/fixture.sym)
add_dependencies(programs conformance_fixture)
