# What scripts/bench runs. None of it is part of the default build, or of any test.
add_executable(bench_subject subject.cpp subject_functions.S)
target_compile_options(bench_subject PRIVATE -O2)
target_include_directories(bench_subject PRIVATE ${PROJECT_SOURCE_DIR})

add_executable(bench_reader reader.cpp)
target_include_directories(bench_reader PRIVATE ${PROJECT_SOURCE_DIR})

add_custom_target(benchmarks DEPENDS bench_subject bench_reader utracefs)

find_package(benchmark QUIET)
if(benchmark_FOUND)
  add_executable(bench_pool pool.cpp)
  target_include_directories(bench_pool PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(bench_pool PRIVATE benchmark::benchmark_main)
  add_dependencies(benchmarks bench_pool)
endif()
