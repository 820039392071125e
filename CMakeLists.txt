cmake_minimum_required(VERSION 3.25)
project(utracefs VERSION 0.1.0 DESCRIPTION "Linux's tracefs for user processes" LANGUAGES CXX ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests" ON)
set(UTRACEFS_SANITIZE "" CACHE STRING "Sanitizers for the daemon, as for -fsanitize=")
option(UTRACEFS_ASSERTIONS "Keep assertions in a release build, as a sanitized build does" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
if(NOT UTRACEFS_ASSERTIONS AND NOT UTRACEFS_SANITIZE)
  string(APPEND CMAKE_CXX_FLAGS_RELEASE " -DNDEBUG")
endif()
add_compile_options(-Wall -Wextra)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Werror)
else()
  # Boost 1.74 does not see that Clang has coroutines.
  add_compile_definitions(BOOST_ASIO_HAS_CO_AWAIT=1 BOOST_ASIO_HAS_STD_COROUTINE=1)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC inlines only one of the operators by which Asio recycles a coroutine's frame, and then takes
  # them for a bad pair.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-mismatched-new-delete>)
endif()
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC takes every source of a unity build for a header.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Code that runs in the daemon links to this. The agent and traced programs do not.
add_library(utracefs_sanitizers INTERFACE)
if(UTRACEFS_SANITIZE)
  target_compile_options(utracefs_sanitizers INTERFACE
    -fsanitize=${UTRACEFS_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -Og
    $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)  # about a fence in Asio
  target_link_options(utracefs_sanitizers INTERFACE -fsanitize=${UTRACEFS_SANITIZE})
endif()

# The build tree is laid out like the installed one, so the command finds its agent in both.
set(UTRACEFS_AGENT_DIR lib/utracefs)
set(UTRACEFS_AGENT_BUILD_DIR ${PROJECT_BINARY_DIR}/${UTRACEFS_AGENT_DIR})

add_subdirectory(probes)
add_subdirectory(fs)
add_subdirectory(daemon)
add_subdirectory(scripts/timing)
if(UTRACEFS_SANITIZE MATCHES "fuzzer")
  add_subdirectory(tests/fuzz)
elseif(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
