#!/bin/bash
# The readers of records, and who may use the mount.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

CPU=$(awk '$1 == "Cpus_allowed_list:" { print $2 + 0 }' /proc/self/status)

start_probed_family() {
  mount_tracefs
  converse traced taskset -c "$CPU" "$PROGRAMS/family"
  probe 'p:t/e member_00 n=%di:s64'
}

# start_reader WAY FILE [COUNT]: a pipe_reader, whose output goes to the file `out`.
start_reader() {
  spawn "$PROGRAMS/pipe_reader" "$1" "$MNT/$2" "${@:3}" >out 2>said
  wait_until grep -q ready said
}

is_in_read() { [[ $(<"/proc/$1/syscall") == '0 '* ]] && grep -q '^State:.[SD]' "/proc/$1/status"; }
holds_the_pipe() { [[ $(readlink "/proc/$1/fd/3") == */trace_pipe ]]; }
numbers() { sed -n 's/.* n=//p' "$@"; }

start_blocked_cat() {
  spawn cat "$MNT/trace_pipe" >out 2>said
  wait_until holds_the_pipe "$PID"
  wait_until is_in_read "$PID"
}

test_a_blocked_reader_gets_eintr_and_loses_nothing() {
  start_probed_family
  start_reader interrupt trace_pipe
  wait_until is_in_read "$PID"
  kill -USR1 "$PID"
  finish
  tell flood 3
  assert_eq 3 "$(count_records)"
}

test_a_blocked_reader_can_be_killed_and_holds_up_no_one() {
  start_probed_family
  start_blocked_cat
  define 'p:t/other member_01'
  tell flood 2
  wait_until grep -q ' n=1$' out
  stop "$PID" KILL
  start_blocked_cat
}

test_a_blocked_reader_returns_when_the_mount_goes() {
  mount_tracefs
  start_blocked_cat
  local reader=$PID
  unmount_tracefs
  reap "$reader"
  assert_eq 1 "$STATUS"
}

test_poll_wakes_for_a_record() {
  start_probed_family
  start_reader poll trace_pipe
  tell flood 1
  finish
  assert_eq 0 "$(numbers out)"
}

test_splice_drains_more_than_the_buffer_holds() {
  start_probed_family
  put buffer_size_kb 64
  # The last page is not full, so a splice leaves it.
  start_reader splice "per_cpu/cpu$CPU/trace_pipe_raw" 9800
  for round in {1..10}; do
    tell flood 1000
    wait_until awk "END { exit NR < $round * 1000 - 200 }" out
  done
  finish
  assert_eq "$(for round in {1..10}; do seq 0 999; done | sed -n 1,9800p)" "$(<out)"
}

test_a_splice_that_may_not_block_gets_what_poll_promised() {
  start_probed_family
  start_reader last "per_cpu/cpu$CPU/trace_pipe_raw"
  tell flood 1
  finish
  assert_eq 0 "$(<out)"
}

test_an_open_file_outlives_its_event_and_the_sweep_of_inodes() {
  mount_tracefs
  define 'p:t/kept libc:malloc' 'p:t/gone libc:free'
  exec {kept}<"$MNT/events/t/kept/enable"
  cd "$MNT/events/t/gone"
  : >"$MNT/kprobe_events"
  wait_until eval '! stat --cached=never . &>/dev/null'
  cd "$TMP"
  assert_fails 'No such device' cat <&"$kept"
  exec {kept}<&-
}

test_a_reader_that_tries_sendfile_first_gets_the_text() {
  require busybox
  mount_tracefs
  assert_eq 1 "$(busybox cat "$MNT/tracing_on")"
  assert_eq 0 "$(stat -c %s "$MNT/tracing_on")"
}

test_a_blocked_splice_can_be_signalled() {
  mount_tracefs
  start_reader splice per_cpu/cpu0/trace_pipe_raw 1
  wait_until grep -q '^275 ' "/proc/$PID/syscall"
  stop "$PID" TERM
  assert_eq 143 "$STATUS"
}

test_trace_is_read_whole_while_it_is_overwritten() {
  start_probed_family
  put buffer_size_kb 64
  tell flood 2000
  {
    # The shell reads a block and seeks back.
    read -r _
    tell flood 5000
    assert_eq "$(seq 0 1999)" "$(numbers)"
  } <"$MNT/trace"
  assert_match 'written: [0-9]{4}/7000 ' "$(<"$MNT/trace")"
}

test_a_reader_of_a_removed_event_sees_no_record_of_its_successor() {
  start_probed_family
  tell flood 5000
  {
    read -r _
    remove_probes
    define 'p:t/wide member_01 text=+0(%di):u64[64]'
    assert_no_match wide "$(cat)"
  } <"$MNT/trace"
}

test_the_stack_options_name_the_callers() {
  start_probed_family
  probe 'p:t/nested member_01'
  put options/stacktrace 1
  put options/userstacktrace 1
  tell nest
  local frames=' => member_01 => inner_caller => outer_caller => '
  assert_match "<stack trace>$frames.*<user stack trace>$frames" "$(records | tr -d '\n')"
  put options/stacktrace 0
  put options/userstacktrace 0
  : >"$MNT/trace"
  tell nest
  assert_eq 1 "$(count_records)"
}

test_other_clocks_are_the_systems() {
  start_probed_family
  put trace_clock tai
  tell flood 1
  local seconds
  seconds=$(records | sed -E 's/.* ([0-9]+)\.[0-9]{6}: .*/\1/')
  assert_that "$seconds - $EPOCHSECONDS < 100 && $EPOCHSECONDS - $seconds < 100"
}

test_a_name_cannot_forge_a_line() {
  mount_tracefs
  converse traced "$PROGRAMS/family"
  tell forge
  probe 'p:t/e member_00'
  tell flood 1
  assert_match '^1 forged' "$(records)"
  assert_eq 1 "$(wc -l <"$MNT/utracefs/targets")"
  assert_no_match '^1 forged' "$(<"$MNT/saved_cmdlines")"
  hang_up

  local name=$'a\n1 forged\033[m'
  cp "$PROGRAMS/family" "$name"
  converse traced "./$name"
  assert_no_match $'^1 forged|\033' "$(cat "$MNT"/utracefs/{targets,list,kallsyms} "$MNT/error_log")"
  assert_match 'a\\x0a1 forged' "$(<"$MNT/utracefs/targets")"
}

test_the_limits_on_buffers_and_instances_are_explained() {
  mount_tracefs
  assert_fails 'Cannot allocate memory' put buffer_size_kb 18446744073709551615
  assert_match 'half of memory' "$(<"$MNT/error_log")"
  assert_eq 1410 "$(<"$MNT/buffer_size_kb")"
  for name in {1..256}; do
    mkdir "$MNT/instances/$name"
    put "instances/$name/buffer_size_kb" 8
  done
  assert_fails 'No space left' mkdir "$MNT/instances/more"
  assert_match 'the limit is 256' "$(<"$MNT/error_log")"
}

test_only_the_owner_gets_in() {
  require_root
  mount_tracefs
  assert_eq 400 "$(stat -c %a "$MNT/utracefs/address")"
  assert_fails 'Permission denied' as_user cat "$MNT/trace"
  assert_fails 'Permission denied' setpriv --reuid=65534 cat "$MNT/trace"
}

run_tests "$@"
