#!/bin/bash
# Kernels that let only a tracer write code. A variable stands in for their setting here;
# scripts/check-kernels tries the real ones.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

# check_life SETTING: start-up, enabling on a live process, fork, dlopen, attach, restoring, detach.
check_life() {
  UTRACEFS_FORCE_OVERRIDE=$1 mount_tracefs
  probe 'p:t/plugin libplugin_first:plugin_work' 'p:t/host plugin_host:host_work'
  converse traced "$PROGRAMS/plugin_host"
  tell host 3
  tell open 1
  tell call 2
  assert_eq '3 3' "$(hits_of host) $(hits_of plugin)" "with its constructor's call"
  hang_up

  converse "$PROGRAMS/changeling"
  attach
  probe 'p:t/step step'
  tell call 7
  tell fork 3
  assert_eq 10 "$(hits_of step)"
  put events/t/step/enable 0
  synchronize
  assert_eq 0 "$(stat_of armed_sites)"
  put events/t/step/enable 1
  detach
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/changeling")"
  hang_up
}

test_a_life_under_ptrace() { check_life ptrace; }
test_a_life_under_never() { check_life never; }

test_jumps_over_several_instructions_are_poked_under_busy_threads() {
  UTRACEFS_FORCE_OVERRIDE=never mount_tracefs
  converse traced "$PROGRAMS/short_instructions"
  define 'p:w/ window_?? n=%di:s32'
  put events/w/filter 'n == -1'
  for _ in {1..3}; do
    put events/w/enable 1
    tell call 1
    put events/w/enable 0
    synchronize
  done
  assert_eq 192 "$(count_records)"
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/short_instructions")"
  hang_up
}

test_a_debugger_is_named_as_the_obstacle() {
  require strace
  UTRACEFS_FORCE_OVERRIDE=ptrace mount_tracefs
  converse traced "$PROGRAMS/changeling"
  define 'p:t/step step'
  spawn strace -qq -o /dev/null -p "$PARTNER"
  wait_until prints "$PID" status_of "$PARTNER" TracerPid
  assert_fails busy put events/t/step/enable 1
  assert_match 'force_override.*debugger.*strace' "$(<"$MNT/error_log")"
  stop
  hang_up
}

test_so_is_allow_pause() {
  UTRACEFS_FORCE_OVERRIDE=never mount_tracefs
  converse traced "$PROGRAMS/state_keeper"
  define 'p:t/write libc:write'
  put utracefs/allow_pause 0
  assert_fails busy put events/t/write/enable 1
  assert_match 'force_override.*allow_pause' "$(<"$MNT/error_log")"
  stop
  assert_eq 0 "$STATUS"
}

run_tests "$@"
