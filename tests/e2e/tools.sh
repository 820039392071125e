#!/bin/bash
# Debian's tracing tools, unchanged, inside `utracefs enter`.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

PATH=$PATH:/usr/sbin
inside() { "$UTRACEFS" enter "$MNT" -- "$@"; }
spawn_inside() { spawn env --default-signal=INT "$UTRACEFS" enter "$MNT" -- "$@"; }
numbers() { sed -n 's/.* number=\([0-9]*\).*/\1/p' "$@"; }

# set_up TOOL
set_up() {
  require "$1"
  mount_tracefs
  converse traced "$PROGRAMS/doubler"
}

set_up_trace_cmd() {
  set_up trace-cmd
  define 'p:t/twice twice number=$arg1:u64 at=%ip:symbol' 'r:t/back twice result=$retval:u64'
}

test_trace_cmd_lists_starts_stops_shows_and_resets() {
  set_up_trace_cmd
  assert_eq $'t:back\nt:twice' "$(inside trace-cmd list -e '^t:' | sort)"
  assert_match 'field:u64 number;' "$(inside trace-cmd list -e t:twice -F)"
  assert_match '^twice$' "$(inside trace-cmd list -f twice)"

  inside trace-cmd start -e t:twice -f 'number > 0'
  tell call 3
  inside trace-cmd stat >status
  assert_match 'twice.*number > 0' "$(cat status)"
  assert_match 'Tracing is enabled' "$(cat status)"
  inside trace-cmd stop
  tell call 5
  assert_eq $'1\n2' "$(inside trace-cmd show | numbers)"

  inside trace-cmd reset
  assert_eq '' "$(cat "$MNT/set_event")"
  assert_eq 0 "$(count_records)"
}

test_trace_cmd_extracts_and_reports_outside() {
  set_up_trace_cmd
  inside trace-cmd start -e t:twice -e t:back -R 'stacktrace if result == 0'
  tell call 1000
  inside trace-cmd extract -o trace.dat
  unmount_tracefs
  trace-cmd report trace.dat >decoded
  assert_eq "$(seq 0 999)" "$(numbers decoded)"
  assert_match "doubler-$PID .* twice: .* number=999 at=twice" "$(cat decoded)"
  assert_match 'back: .* result=1998' "$(cat decoded)"
  assert_match '=> main \(' "$(cat decoded)"
}

test_trace_cmd_uses_an_instance() {
  set_up_trace_cmd
  inside trace-cmd start -B side -e t:twice
  tell call 3
  assert_eq "$(seq 0 2)" "$(inside trace-cmd show -B side | numbers)"
  assert_eq 0 "$(count_records)"
  inside trace-cmd extract -B side -o trace.dat
  assert_eq "$(seq 0 2)" "$(trace-cmd report trace.dat | numbers)"
}

test_trace_cmd_records_a_command() {
  set_up_trace_cmd
  inside trace-cmd record -e t:twice -o trace.dat "$UTRACEFS" run "$MNT" -- "$PROGRAMS/doubler" <<<'call 500'
  assert_eq "$(seq 0 499)" "$(trace-cmd report trace.dat | numbers)"
}

# A recorder makes a pipe before it first reads. strace holds it there until the command has ended.
test_trace_cmd_records_a_command_that_ends_before_the_recorders_begin() {
  require strace
  set_up_trace_cmd
  inside strace -f -o /dev/null -e trace=pipe,pipe2 -e inject=pipe,pipe2:delay_enter=500000:when=1 \
    trace-cmd record -e t:twice -o trace.dat "$UTRACEFS" run "$MNT" -- "$PROGRAMS/doubler" <<<'call 500'
  assert_eq "$(seq 0 499)" "$(trace-cmd report trace.dat | numbers)"
}

# The buffer holds about 7,000 records a CPU, so all arrive only if they are taken meanwhile.
test_trace_cmd_drains_while_it_records() {
  set_up_trace_cmd
  spawn_inside stdbuf -oL trace-cmd record -b 256 -e t:twice -o trace.dat >output
  local recorder=$PID round
  wait_until grep -q 'Hit Ctrl' output
  has_room() { (($(cat "$MNT"/per_cpu/*/stats | awk '$1 == "entries:" { n += $2 } END { print n }') < 5000)); }
  for round in {1..40}; do
    tell call 3000
    wait_until has_room
  done
  stop "$recorder" INT
  trace-cmd report trace.dat | numbers >recorded
  for round in {1..40}; do seq 0 2999; done | cmp - recorded || fail "after $round rounds"
}

# After SIGINT, trace-cmd 3.1.6 waits for ever on pipes of its own, so the harness ends it.
test_trace_cmd_streams() {
  set_up_trace_cmd
  spawn_inside stdbuf -oL trace-cmd stream -e t:twice >output
  wait_until grep -q 'Hit Ctrl' output
  # The newest pages may come early, or stay behind until more follow.
  local calls=0
  has_streamed() {
    tell call 1000
    calls=$((calls + 1000))
    (($(numbers output | wc -l) > 10000))
  }
  wait_until has_streamed
  assert_eq "$(seq 0 999)" "$(numbers output | sed -n 1,10000p | sort -nu)"
  assert_that "$(numbers output | wc -l) <= $calls"
}

test_libtracefs() {
  set_up sh
  assert_eq $'twice 2\ntwice 3' "$(inside "$PROGRAMS/tracefs_client" \
    "echo call 4 | $UTRACEFS run $MNT -- $PROGRAMS/doubler >/dev/null")"
  assert_eq '' "$(cat "$MNT/dynamic_events" && ls "$MNT/instances")"
}

test_perf_probe_takes_source_lines_and_variables() {
  set_up perf
  export HOME=$TMP
  local line
  line=$(grep -n '^PROBED long twice' "$SOURCE_DIR/tests/programs/doubler.cpp" | cut -d: -f1)
  inside perf probe -q -x "$PROGRAMS/doubler" --add 'by_name=twice number'
  inside perf probe -q -x "$PROGRAMS/doubler" --add "by_line=doubler.cpp:$line number"
  inside perf probe -q -x "$PROGRAMS/doubler" --add 'twice%return $retval'
  assert_match 'probe_doubler:by_name .*twice.*doubler.cpp.* with number' "$(inside perf probe --list)"
  put events/probe_doubler/enable 1
  tell call 3
  assert_eq "$(seq 0 2)" "$(records by_name | numbers)"
  assert_eq "$(seq 0 2)" "$(records by_line | numbers)"
  assert_match 'arg1=0x4$' "$(records twice__return)"
  put events/enable 0
  inside perf probe -q --del '*'
  assert_eq '' "$(cat "$MNT/uprobe_events")"
}

test_perf_probe_takes_the_targets_for_the_kernel() {
  set_up perf
  export HOME=$TMP
  inside perf probe --add 'twice number=%di:u64'
  assert_match 'probe:twice .*on twice' "$(inside perf probe --list)"
  put events/probe/enable 1
  tell call 2
  assert_eq "$(seq 0 1)" "$(records twice | numbers)"
  put events/enable 0
  inside perf probe -q --del twice
  assert_eq '' "$(cat "$MNT/kprobe_events")"
}

# check_perf_tool TOOL DEFINITION. The tools keep a lock file in /var/tmp.
check_perf_tool() {
  set_up "$1"
  mount -t tmpfs tmpfs /var/tmp
  spawn_inside setsid "$1" "$2" 'number > 0' >output
  local tool=$PID
  wait_until pgrep -x -P "$tool" cat >/dev/null
  tell call 3
  wait_until grep -q 'number=2' output
  kill -INT -- "-$tool"
  finish "$tool"
  assert_eq $'1\n2' "$(numbers output | grep .)"
  assert_eq '' "$(cat "$MNT/dynamic_events")"
}

test_perf_tools_kprobe() { check_perf_tool kprobe-perf 'p:twice twice number=%di:u64'; }
test_perf_tools_uprobe() {
  check_perf_tool uprobe-perf "p:$PROGRAMS/doubler:twice number=%di:u64"
}

run_tests "$@"
