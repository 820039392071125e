#!/bin/bash
# At the engine's limits the program goes on, and the user is told.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

test_threads_past_the_limit_are_counted_and_explained() {
  mount_tracefs
  converse traced "$PROGRAMS/thread_crowd"
  probe 'p:t/thread per_thread'
  tell live 4100
  assert_that "$(hits_of thread) >= 40960"
  assert_eq 41000 $(($(hits_of thread) + $(stat_of lost_events)))
  wait_until grep -q 'over 4096 threads' "$MNT/error_log"
  hang_up
}

test_processes_past_the_limit_run_untraced() {
  mount_tracefs
  mkfifo never
  spawn traced bash -c 'for _ in {1..1030}; do read -r <>never & done; : >forked; wait'
  local family=$PID
  wait_until test -e forked
  wait_until prints 7 stat_of untraced_children
  assert_eq 1024 "$(stat_of targets)"
  assert_match 'is not traced: .*at most 1024 processes' "$(<"$MNT/error_log")"
  assert_fails 'at most 1024 processes' traced true
  spawn sleep 600
  assert_fails 'at most 1024 processes' "$UTRACEFS" attach "$MNT" "$PID"

  printf '\n%.0s' {1..1030} >never
  finish "$family"
  traced true
}

test_a_new_program_waits_only_so_long_for_the_daemon() {
  mount_tracefs
  converse traced "$PROGRAMS/spawner"
  freeze "$DAEMON"
  tell spawn 1
  kill -CONT "$DAEMON"
  wait_until prints 1 stat_of untraced_children
  hang_up
}

run_tests "$@"
