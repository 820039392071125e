# Each e2e/*.sh is one test, as is each case of conformance/ and of faults/.
#
# A script's "# labels: WORDS" line labels it. A sanitized daemon takes seconds to analyse libc, for
# each mount. So those builds run the scripts that stress it most, and all cases on one mount.
set(thread_sanitized async_teardown call_profile counting files stencils triggers waiting_requests)
set(address_sanitized ${thread_sanitized} attach definitions return_probes source_level
  stack_traces survival)

function(add_script_test name labels script)
  add_test(NAME ${name} COMMAND bash ${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "UTRACEFS_BUILD=${PROJECT_BINARY_DIR};UTRACEFS_PROGRAMS=${programs_dir}")
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS e2e/*.sh)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  if((UTRACEFS_SANITIZE STREQUAL "thread" AND NOT name IN_LIST thread_sanitized) OR
     (UTRACEFS_SANITIZE AND NOT name IN_LIST address_sanitized))
    continue()
  endif()
  file(STRINGS ${script} line REGEX "^# labels: " LIMIT_COUNT 1)
  string(REPLACE "# labels: " "" line "${line}")
  separate_arguments(labels UNIX_COMMAND "e2e ${line}")
  add_script_test(e2e/${name} "${labels}" ${script})
endforeach()

if(UTRACEFS_SANITIZE)
  add_script_test(conformance/all conformance ${CMAKE_CURRENT_LIST_DIR}/conformance.sh)
  return()
endif()

# The longest test starts first.
set_tests_properties(e2e/selftests PROPERTIES COST 200)

# Each FOLDER/cases/NAME.sh is a test, which `runner NAME` runs.
function(add_case_tests folder runner)
  file(GLOB cases CONFIGURE_DEPENDS ${folder}/cases/*.sh)
  foreach(case IN LISTS cases)
    cmake_path(GET case STEM name)
    add_script_test(${folder}/${name} ${folder} ${runner} ${name})
  endforeach()
endfunction()
add_case_tests(conformance ${CMAKE_CURRENT_LIST_DIR}/conformance.sh)
add_case_tests(faults ${CMAKE_CURRENT_LIST_DIR}/fault.sh)
