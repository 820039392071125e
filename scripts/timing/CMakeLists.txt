add_executable(timing_target target.cpp)
target_compile_options(timing_target PRIVATE -fcf-protection=none)
