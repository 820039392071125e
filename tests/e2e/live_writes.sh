#!/bin/bash
# Where the kernel's write to code can tear, no thread runs while it is made.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

export UTRACEFS_LIVE_WRITE=tears

start_callers() {
  mount_tracefs
  converse traced "$PROGRAMS/callers"
  define 'p:t/pair pair_0'
}

expect_intact() { tell intact && assert_eq "$1" "$REPLY" "whether the code is as it was"; }

test_a_one_instruction_patch_goes_in_and_out_in_a_pause() {
  start_callers
  tell storm 0
  put events/t/pair/enable 1
  assert_no_match ' multi ' "$(<"$MNT/utracefs/list")"
  assert_eq 1 "$(stat_of pauses)"
  remove_probes
  synchronize
  assert_eq 2 "$(stat_of pauses)"
  tell calm
  expect_intact 1
  hang_up
}

test_without_allow_pause_only_an_idle_process_is_patched() {
  start_callers
  put utracefs/allow_pause 0
  tell storm 0
  assert_fails busy put events/t/pair/enable 1
  assert_match "cannot patch code while it runs; .*allow_pause" "$(<"$MNT/error_log")"
  tell calm
  expect_intact 1
  put events/t/pair/enable 1
  tell burst 5
  assert_eq '20 0' "$(hits_of pair) $(stat_of pauses)"
  remove_probes
  synchronize
  expect_intact 1
  hang_up
}

# However idle it is, a thread that cannot be held may wake during the write.
test_under_a_debugger_nothing_is_written() {
  require strace
  start_callers
  spawn strace -qq -o /dev/null -p "$PARTNER"
  wait_until grep -q "^TracerPid:.$PID" "/proc/$PARTNER/status"
  assert_fails busy put events/t/pair/enable 1
  assert_match "cannot patch code while it runs; .*debugger" "$(<"$MNT/error_log")"
  expect_intact 1
  stop
  put events/t/pair/enable 1
  tell burst 5
  assert_eq 20 "$(hits_of pair)"
  hang_up
}

test_a_thread_in_a_long_write_is_paused_too_and_writes_it_all() {
  mount_tracefs
  mkfifo pipe
  exec 7<>pipe
  spawn traced /usr/bin/python3 -c 'if 1:
    import os, threading
    def spin():
        while True: os.getppid()
    threading.Thread(target=spin, daemon=True).start()
    os._exit(os.write(7, bytes(200000)) != 200000)'
  wait_until grep -q pipe_write "/proc/$PID/wchan"
  probe 'p:t/parent libc:getppid'
  assert_that "$(stat_of pauses) >= 1"
  wait_until grep -q ' parent: ' "$MNT/trace"
  head -c 200000 <&7 >/dev/null
  finish
}

run_tests "$@"
