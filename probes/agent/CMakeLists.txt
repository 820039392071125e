# The agent runs between any two instructions of someone else's program. It may touch no vector
# register, and may need neither the C++ runtime nor a call to libc on the hit path.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(utracefs_agent MODULE ${sources} ../arch/x86_64/trampoline_entry.S)
target_include_directories(utracefs_agent PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(utracefs_agent PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-O2 -mgeneral-regs-only -fno-exceptions -fno-rtti -fno-builtin
    -fno-stack-protector -fno-threadsafe-statics -fno-strict-aliasing -fcf-protection=none
    -fno-sanitize=all -ftls-model=initial-exec -fvisibility=hidden -U_FORTIFY_SOURCE>)
target_link_options(utracefs_agent PRIVATE
  -nostartfiles LINKER:--as-needed LINKER:-z,defs LINKER:-z,now LINKER:-z,initfirst
  LINKER:-z,nodelete LINKER:-soname,libutracefs-agent.so)
set_target_properties(utracefs_agent PROPERTIES
  OUTPUT_NAME utracefs-agent
  LIBRARY_OUTPUT_DIRECTORY ${UTRACEFS_AGENT_BUILD_DIR})
