cmake_minimum_required(VERSION 3.25)
project(count_calls LANGUAGES CXX)

find_package(utracefs 0.1 REQUIRED)
add_executable(count_calls count_calls.cpp)
target_link_libraries(count_calls PRIVATE utracefs::probes)
target_compile_definitions(count_calls PRIVATE AGENT="$<TARGET_FILE:utracefs::agent>")

add_executable(headers headers.cpp)
target_link_libraries(headers PRIVATE utracefs::probes)
