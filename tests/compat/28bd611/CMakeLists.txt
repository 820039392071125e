cmake_minimum_required(VERSION 3.25)
project(users LANGUAGES CXX)

find_package(utracefs 0.1 REQUIRED)
foreach(user count_calls headers base engine)
  add_executable(${user} ${user}.cpp)
  target_link_libraries(${user} PRIVATE utracefs::probes)
  target_compile_definitions(${user} PRIVATE AGENT="$<TARGET_FILE:utracefs::agent>")
endforeach()

add_executable(peer peer.cpp)
add_executable(subject subject.cpp)
target_compile_options(subject PRIVATE -O2 -fno-toplevel-reorder)
