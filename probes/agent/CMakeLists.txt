# The agent runs between any two instructions of someone else's program, so it may touch no vector
# register. It must load beside any C library, so it links to none, and its imports are weak.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(layout ${CMAKE_CURRENT_SOURCE_DIR}/agent.ld)
add_library(utracefs_agent MODULE ${sources} ../arch/x86_64/trampoline_entry.S)
target_include_directories(utracefs_agent PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(utracefs_agent PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-O2 -mgeneral-regs-only -fno-exceptions -fno-rtti -fno-builtin
    -fno-stack-protector -fno-threadsafe-statics -fno-strict-aliasing -fcf-protection=none
    -fno-sanitize=all -ftls-model=initial-exec -fvisibility=hidden -fvisibility-inlines-hidden
    -fno-plt -fdata-sections -fno-lto -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS>)
target_link_options(utracefs_agent PRIVATE
  -nostdlib -fuse-ld=bfd LINKER:-T,${layout} LINKER:-z,defs LINKER:-z,now LINKER:-z,norelro
  LINKER:-z,initfirst LINKER:-z,nodelete LINKER:-soname,libutracefs-agent.so)
set_target_properties(utracefs_agent PROPERTIES
  OUTPUT_NAME utracefs-agent
  LINK_DEPENDS ${layout}
  LIBRARY_OUTPUT_DIRECTORY ${UTRACEFS_AGENT_BUILD_DIR})
