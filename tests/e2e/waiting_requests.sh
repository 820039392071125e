#!/bin/bash
# A request that waits holds up no other, ends for a signal that means it, and for no other.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# Leaves a thread inside a removed probe's handler, so that utracefs/sync waits until 'release'.
hold_up_sync() {
  mount_tracefs
  converse traced "$PROGRAMS/stepper"
  probe 'p:t/e stepper:stepped a=%di'
  tell 'call 1'
  tell 'hold'
  remove_probes
}

is_writing() { [[ $(<"/proc/$1/syscall") == '1 '* ]] && grep -q '^State:.[SD]' "/proc/$1/status"; }

# start_writer FILE TEXT [SETUP]: a shell that runs SETUP, and is then blocked in its write.
start_writer() {
  spawn env --default-signal=INT bash -c "${3-}"$'\n''echo "$2" >>"$1"' writer "$MNT/$1" "$2" 2>>said
  wait_until is_writing "$PID"
}

test_each_writer_of_sync_can_be_killed() {
  hold_up_sync
  start_writer utracefs/sync 1
  local first=$PID
  start_writer utracefs/sync 1
  assert_eq 1 "$(<"$MNT/tracing_on")"
  stop "$PID" TERM
  assert_eq 143 "$STATUS"
  stop "$first" KILL
  assert_eq 137 "$STATUS"
  tell 'release'
}

test_a_writer_that_catches_ctrl_c_gets_eintr() {
  hold_up_sync
  start_writer utracefs/sync 1 'trap : INT'
  stop "$PID" INT
  assert_match 'Interrupted system call' "$(<said)"
  tell 'release'
}

test_a_harmless_signal_fails_no_write_and_hides_no_later_one() {
  hold_up_sync
  start_writer utracefs/sync 1 'trap : USR1'
  local patient=$PID
  kill -CHLD "$patient"
  kill -USR1 "$patient"
  start_writer utracefs/sync 1 'trap : USR1'
  kill -USR1 "$PID"
  wait_until grep -q '^State:.D' "/proc/$PID/status"
  stop "$PID" TERM
  assert_eq 143 "$STATUS"
  is_writing "$patient" || fail "the first write has ended: $(<said)"
  tell 'release'
  finish "$patient"
}

test_a_waiting_writer_returns_when_the_daemon_ends() {
  hold_up_sync
  start_writer utracefs/sync 1
  unmount_tracefs
  reap "$PID"
  assert_eq 1 "$STATUS"
  tell 'release'
}

test_a_definition_on_a_stalled_file_system_can_be_killed() {
  mount_tracefs
  mkdir stalled
  spawn "$UTRACEFS" mount -f "$PWD/stalled"
  local other=$PID
  wait_until test -e stalled/trace
  freeze "$other"
  start_writer dynamic_events "p:t/slow $PWD/stalled/nothing:0x10"
  local writer=$PID
  append dynamic_events 'p:t/quick libc:malloc' # the same file takes another writer
  stop "$writer" TERM
  kill -CONT "$other"
  assert_eq 143 "$STATUS"
  assert_eq t:quick "$(<"$MNT/available_events")"
  stop "$other" TERM
}

# cp refuses a file whose inode changes between its stat and its open.
# No look-up can give it an inode of its own, and it must not fail for that.
test_a_file_whose_writes_may_wait_opens_again_through_its_descriptor() {
  mount_tracefs
  local held
  exec {held}>>"$MNT/kprobe_events"
  echo 'p:t/first libc:getpid' >>"/dev/fd/$held"
  echo 'p:t/second libc:getppid' >>"/dev/fd/$held"
  assert_eq 2 "$(wc -l <"/dev/fd/$held")"
  exec {held}>&-
}

test_a_file_whose_writes_may_wait_can_be_copied() {
  mount_tracefs
  define 'p:t/quick libc:malloc'
  cp "$MNT/kprobe_events" "$MNT/events/t/enable" "$MNT/current_tracer" .
  assert_eq "$(stat -c %i "$MNT/kprobe_events")" "$(stat -c %i "$MNT/kprobe_events")"
  exec 3>>"$MNT/kprobe_events"
  cp "$MNT/kprobe_events" held
  exec 3>&-
  assert_eq 'p:t/quick libc:malloc 0 nop p:t/quick libc:malloc' "$(cat kprobe_events enable current_tracer held | xargs)"
}

test_enable_tells_the_truth_after_its_writer_is_killed() {
  mount_tracefs
  converse traced "$PROGRAMS/family"
  define 'p:t/ family:member_*' 'p:t/ libc:*'
  spawn bash -c 'echo 1 >"$1"' writer "$MNT/events/t/enable"
  until has_ended "$PID" || is_writing "$PID" 2>/dev/null; do :; done
  kill "$PID" 2>/dev/null || true
  reap "$PID"
  local enabled
  enabled=$(grep -c member_ "$MNT/set_event" || true)
  tell all
  assert_eq "$enabled" "$(awk '/member_/ { hits += $2 } END { print hits }' "$MNT/kprobe_profile")"
  assert_eq "$(wc -l <"$MNT/set_event")" "$(awk '$4 == "armed" { print $6 }' "$MNT/utracefs/list" | sort -u | wc -l)"
}

test_a_target_can_enable_probes_that_need_it_paused() {
  mount_tracefs
  traced bash -c 'echo "p:t/ libc:*" >>"$1/kprobe_events" && echo 1 >"$1/events/t/enable"' writer "$MNT"
  assert_that "$(stat_of pauses) > 0"
  assert_eq 1 "$(<"$MNT/events/t/enable")"
}

test_only_the_thread_that_answers_has_short_slices_and_none_loses_its_niceness() {
  if ! printf '%s\n' 6.12 "$(uname -r)" | sort -CV || ! grep -qs '^se.slice' /proc/self/sched; then
    skip "this kernel has no slices to choose, or does not show them"
  fi
  local niceness=$(($(nice) < 1 ? 1 : $(nice)))
  renice --priority "$niceness" --pid "$BASHPID" >/dev/null
  mount_tracefs
  converse traced "$PROGRAMS/stepper"
  probe 'p:t/e stepper:stepped'
  assert_eq "/proc/$DAEMON/task/$DAEMON/sched" "$(grep -l '^se.slice.* 100000$' "/proc/$DAEMON"/task/*/sched)"
  assert_eq "$niceness" "$(ps -Lo ni= -p "$DAEMON" | sort -u | tr -d ' ')"
}

run_tests "$@"
