#!/bin/bash
# Jumps over several instructions, which go in while the target is paused.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

start_windows() {
  mount_tracefs
  converse traced "$PROGRAMS/short_instructions"
  define 'p:w/ window_?? n=%di:s32'
  put events/w/filter 'n == -1'
}

# The threads get on, and every window counts a call.
assert_windows_work() {
  : >"$MNT/trace"
  tell call 1
  local rounds=$REPLY
  while ((REPLY < rounds + 6)); do tell rounds; done
  assert_eq 64 "$(count_records)"
}

test_patches_go_in_and_out_under_busy_threads_and_signals() {
  start_windows
  for _ in {1..15}; do
    put events/w/enable 1
    put events/w/enable 0
    synchronize
  done
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/short_instructions")"
  put events/w/enable 1
  assert_eq 64 "$(grep -c 'window_.* multi ' "$MNT/utracefs/list")"
  assert_that "$(stat_of pauses) >= 16"
  assert_windows_work
  hang_up
}

check_held_handler() {
  start_windows
  tell hold "$1"
  put events/w/enable 1
  tell release
  assert_windows_work
  hang_up
}

test_a_signal_handler_returns_into_a_patched_window() { check_held_handler 0; }
test_so_does_one_on_an_alternate_stack() { release_only; check_held_handler 1; }

test_a_site_is_refused_while_an_address_inside_its_jump_is_kept() {
  local where
  start_windows
  for where in 1 2; do
    tell keep "$where"
    ! put events/w/enable 1 2>/dev/null || fail 'it was accepted'
    assert_match 'keeps the address of one of them' "$(<"$MNT/error_log")"
    assert_eq '0 63' "$(<"$MNT/events/w/p_window_00_0/enable") $(stat_of armed_sites)"
    put events/w/enable 0
    synchronize
  done
  tell keep 0
  put events/w/enable 1
  assert_windows_work
  hang_up
}

test_a_stopped_target_is_patched_and_stays_stopped() {
  release_only
  start_windows
  freeze "$PID"
  put events/w/enable 1
  wait_until prints T status_of "$PID" State
  kill -CONT "$PID"
  assert_windows_work
  hang_up
}

test_allow_pause_0_refuses_them() {
  start_windows
  put utracefs/allow_pause 0
  local pauses
  pauses=$(stat_of pauses)
  assert_fails . put events/w/p_window_00_0/enable 1
  assert_match allow_pause "$(<"$MNT/error_log")"
  assert_eq "$pauses" "$(stat_of pauses)"
  hang_up
}

# under_debugger COMMAND...: it holds the target, so that cannot be paused.
under_debugger() {
  start_windows
  spawn "$@" "$PARTNER" >/dev/null 2>&1
  local debugger=$PID
  wait_until prints "$debugger" status_of "$PARTNER" TracerPid
  assert_fails 'busy' put events/w/p_window_00_0/enable 1
  assert_match "debugger.*$1" "$(<"$MNT/error_log")"
  assert_eq 0 "$(<"$MNT/events/w/p_window_00_0/enable")"
  stop "$debugger"
  put events/w/enable 1
  assert_windows_work
  hang_up
}

test_under_strace_the_obstacle_is_named() {
  require strace
  under_debugger strace -qq -o /dev/null -p
}

test_under_gdb_the_obstacle_is_named() {
  release_only
  require gdb
  mkfifo commands
  exec <>commands
  under_debugger gdb -nx -q --readnever -p
}

# The thread that waits for the daemon's answer is among those that the daemon must pause.
test_a_target_enables_a_probe_in_itself() {
  start_windows
  ln -s "$MNT/events/w/enable" switch
  tell switch
  assert_that "$(stat_of pauses) >= 1"
  assert_windows_work
  hang_up
}

test_a_target_blocked_in_trace_pipe_is_not_interrupted() {
  start_windows
  mkdir "$MNT/instances/quiet"
  ln -s "$MNT/instances/quiet/trace_pipe" source
  say read
  wait_until grep -qE 'request_wait_answer|fuse' "/proc/$PID/wchan"
  put events/w/enable 1
  put instances/quiet/trace_marker hello
  hear
  hang_up
}

run_tests "$@"
