find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/daemon/(main|launcher|allocator).cpp$")
add_library(utracefs_daemon STATIC ${sources})
target_link_libraries(utracefs_daemon PUBLIC utracefs_fs PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
add_compile_definitions(
  UTRACEFS_VERSION="${PROJECT_VERSION}" UTRACEFS_AGENT_DIR="${UTRACEFS_AGENT_DIR}")
# CLI11 is slow to instrument. The linker may take this file's copies of the standard templates for
# the whole program, so it stays optimized in a release.
if(UTRACEFS_SANITIZE)
  set_source_files_properties(command_line.cpp question_options.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O0;-fno-sanitize=undefined")
endif()

if(UTRACEFS_SANITIZE)
  add_executable(utracefs main.cpp)
  target_link_libraries(utracefs PRIVATE utracefs_daemon)
else()
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  add_executable(utracefs_full main.cpp allocator.cpp)
  target_link_libraries(utracefs_full PRIVATE PkgConfig::JEMALLOC utracefs_daemon)
  set_target_properties(utracefs_full PROPERTIES
    OUTPUT_NAME utracefs RUNTIME_OUTPUT_DIRECTORY ${UTRACEFS_AGENT_BUILD_DIR})
  install(TARGETS utracefs_full RUNTIME DESTINATION ${UTRACEFS_AGENT_DIR})

  # The linker drops what these hold beside `run`, and with it their need of other libraries.
  add_executable(utracefs launcher.cpp run.cpp installed_files.cpp kernel_targets.cpp
    mount_point.cpp program_file.cpp progress.cpp report.cpp words.cpp system/files.cpp system/process.cpp
    ../probes/client.cpp ../probes/abi/message.cpp ../probes/base/result.cpp
    ../probes/base/progress_line.cpp ../probes/base/task.cpp ../probes/base/text.cpp)
  set_target_properties(utracefs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(utracefs PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(utracefs PRIVATE -O1 -ffunction-sections -fdata-sections)
  target_link_libraries(utracefs PRIVATE fmt::fmt-header-only)
  target_link_options(utracefs PRIVATE
    -fuse-ld=bfd -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)
  add_dependencies(utracefs utracefs_full)
endif()
set_target_properties(utracefs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(utracefs utracefs_agent)
# Two files are called utracefs, and Ninja gives that name to the wrong one.
add_custom_target(product DEPENDS utracefs)

include(packaging/package.cmake)
