# Each e2e/*.sh is one test, as is each conformance case.
#
# A script's "# labels: WORDS" line labels it. Sanitized builds leave out those labelled
# release-only, which try a long workload or the packaging and no further code of the daemon.
function(add_script_test name labels script)
  if(UTRACEFS_SANITIZE AND "release-only" IN_LIST labels)
    return()
  endif()
  add_test(NAME ${name} COMMAND bash ${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT "UTRACEFS_BUILD=${PROJECT_BINARY_DIR};UTRACEFS_PROGRAMS=${programs_dir}")
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS e2e/*.sh)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  file(STRINGS ${script} line REGEX "^# labels: " LIMIT_COUNT 1)
  string(REPLACE "# labels: " "" line "${line}")
  separate_arguments(labels UNIX_COMMAND "e2e ${line}")
  add_script_test(e2e/${name} "${labels}" ${script})
endforeach()

file(GLOB cases CONFIGURE_DEPENDS conformance/cases/*.sh)
foreach(case IN LISTS cases)
  cmake_path(GET case STEM name)
  add_script_test(conformance/${name} conformance ${CMAKE_CURRENT_LIST_DIR}/conformance.sh ${name})
endforeach()
