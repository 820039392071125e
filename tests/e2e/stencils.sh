#!/bin/bash
# The processes that run one program, one after the other, share their first batch of patches.
# shellcheck disable=SC2016 # $arg1 and $retval are for the daemon
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

# run_often TIMES PROGRAM: each run has new addresses, and works as it does untraced.
run_often() {
  assert_eq "$1" "$(traced sh -c "for _ in \$(seq $1); do $2; done" | grep -cx ran)"
}

test_each_process_has_exact_records() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  start_traced sleep 1000
  wait_until prints 1 stat_of targets
  probe 'p:t/work worker:work n=$arg1:u8' 'r:t/worked worker:work n=$retval:u32' 'p:all/ libc:*'
  run_often 20 ./worker
  assert_eq '60 60' "$(hits_of work) $(hits_of worked)"
  assert_eq '20 20' "$(records work | grep -c 'n=2$') $(records worked | grep -c 'n=2000006$')"
  assert_that "$(stat_of stencil_starts) >= 19"
  assert_none_named
}

test_a_change_to_the_probes_reaches_the_next_process() {
  require gcc
  mount_tracefs
  build worker gcc </dev/null
  probe 'p:t/work worker:work'
  run_often 3 ./worker
  probe 'p:t/main worker:main'
  run_often 3 ./worker
  put events/t/work/enable 0
  run_often 3 ./worker
  assert_eq '18 6' "$(hits_of work) $(hits_of main)"
}

# The loader writes an address into this program's code, next to the probe.
test_code_that_differs_from_the_file_is_kept() {
  require gcc
  mount_tracefs
  build worker gcc -Wl,-z,notext <<'END'
long answer = 42;
__attribute__((constructor)) static void check(void) {
  long* address;
  __asm__("movabs $answer, %0" : "=r"(address));
  if (*address != 42) __builtin_trap();
}
END
  probe 'p:t/work worker:work'
  run_often 5 ./worker
  assert_eq 15 "$(hits_of work)"
}

run_tests "$@"
