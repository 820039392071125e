#!/bin/bash
# A hit does nothing that its program has forbidden itself, and all that is still allowed.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

readonly PROCESS_VM_READV=310 GETTID=186 REBOOT=169 SOCKET=41
readonly SHOW='p:t/show sandboxed:show text=+0(%di):string'

start_probed() {
  mount_tracefs
  probe "$SHOW"
  converse traced "$PROGRAMS/sandboxed"
}

texts() { records show | sed 's/.* text=//' | paste -sd ' '; }
notices() { grep -cE -- "$1" "$MNT/error_log" || true; }

order() {
  local command
  for command; do
    tell "$command"
    assert_eq 0 "$REPLY" "$command"
  done
}

test_heap_strings_are_fetched_under_a_filter_that_allows_it() {
  start_probed
  order "kill_on $REBOOT" show "kill_on $GETTID" show_in_thread
  assert_eq '"heap" "heap"' "$(texts)"
  hang_up
  assert_eq 0 "$(notices trust_seccomp)"
}

test_a_filter_that_forbids_it_is_explained_once() {
  start_probed
  order "kill_on $PROCESS_VM_READV" show show show_in_thread
  assert_eq '(fault) (fault) (fault)' "$(texts)"
  wait_until prints 1 notices 'print \(fault\).*seccomp filter.*trust_seccomp'
  hang_up
  assert_eq 1 "$(notices trust_seccomp)"
}

test_a_filter_for_all_threads_waits_for_their_fetches() {
  mount_tracefs
  probe "$SHOW"
  for _ in {1..10}; do
    converse traced "$PROGRAMS/sandboxed"
    order filter_busy_threads
    hang_up
  done
}

test_strict_mode_is_survived_and_still_traced() {
  start_probed
  order strict show
  assert_eq '(fault)' "$(texts)"
  wait_until prints 1 notices 'neither the TSC'
  hang_up
}

test_threads_without_the_tsc_have_true_times() {
  start_probed
  order show no_tsc show
  sleep 0.3
  order show_in_thread
  assert_eq '"heap" "heap" "heap"' "$(texts)"
  assert_eq yes "$(records show | grep -oE '[0-9]+\.[0-9]{6}' |
    awk '{ t[NR] = $1 } END { print (t[1] <= t[2] && t[3] - t[2] >= 0.29 && t[3] - t[1] < 60 ? "yes" : "no") }')"
  hang_up
}

test_a_librarys_own_call_is_hooked() {
  start_probed
  order show no_tsc_by_library show
  assert_eq '"heap" "heap"' "$(texts)"
  hang_up
}

test_a_library_that_runs_before_its_hooks_does_no_harm() {
  start_probed
  order show
  freeze "$DAEMON"
  order no_tsc_by_library show
  kill -CONT "$DAEMON"
  wait_until prints 1 notices 'before the daemon had looked at it'
  synchronize
  probe 'p:t/again sandboxed:show'
  order show
  assert_eq '"heap" (fault) "heap"' "$(texts)"
  hang_up
}

# A child joins the daemon through a socket, unless a filter may forbid that.
test_a_librarys_filter_spares_a_child_with_nothing_enabled_or_the_daemon_stopped() {
  mount_tracefs
  converse traced "$PROGRAMS/sandboxed"
  order "kill_by_library_on $SOCKET" fork
  hang_up
  converse traced "$PROGRAMS/sandboxed"
  freeze "$DAEMON"
  order "kill_by_library_on $SOCKET" fork
  kill -CONT "$DAEMON"
  hang_up
  assert_eq 1 "$(notices 'is not traced: its seccomp filter')"
  assert_eq 1 "$(notices 'is not traced: the daemon was stopped')"
}

test_a_call_that_cannot_be_hooked_brings_caution_and_a_notice() {
  start_probed
  order show unhookable show
  assert_eq '"heap" (fault)' "$(texts)"
  wait_until prints 2 notices 'libunhookable.so has system calls that cannot be hooked'
  assert_eq 1 "$(notices 'libunhookable.so may start processes unseen')"
  hang_up
}

test_root_reads_the_filter_of_a_process_that_it_attaches_to() {
  require_root
  grep -q '^Seccomp:.0' /proc/self/status || skip "a process with a filter cannot read another's"
  local call
  mount_tracefs
  probe "$SHOW"
  for call in "$REBOOT" "$PROCESS_VM_READV"; do
    converse "$PROGRAMS/sandboxed"
    order "kill_on $call"
    "$UTRACEFS" attach "$MNT" "$PID"
    order show
    hang_up
  done
  assert_eq '"heap" (fault)' "$(texts)"
}

# show_under_shared_filter CALL: the daemon and its target inherit a filter that kills on CALL.
show_under_shared_filter() {
  # shellcheck disable=SC2016
  "$PROGRAMS/sandboxed" "$1" bash -ec '
    "$1" mount -f "$2" &
    until [[ -e $2/trace ]]; do sleep 0.02; done
    echo "$4" >"$2/kprobe_events"
    echo 1 >"$2/events/t/enable"
    echo show | "$1" run "$2" -- "$3" >/dev/null
    sed -n "s/.* text=//p" "$2/trace"
    kill $!
    wait' _ "$UTRACEFS" "$MNT" "$PROGRAMS/sandboxed" "$SHOW"
}

test_a_filter_that_the_daemon_shares_is_tried_on_a_child() {
  require_fuse
  assert_eq '"heap"' "$(show_under_shared_filter "$REBOOT")"
  assert_eq '(fault)' "$(show_under_shared_filter "$PROCESS_VM_READV")"
}

run_tests "$@"
