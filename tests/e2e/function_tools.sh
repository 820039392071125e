#!/bin/bash
# trace-cmd and perf-tools, unchanged, on the function tracers.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/call_graph.sh
. "$SOURCE_DIR/tests/lib/call_graph.sh"

PATH=$PATH:/usr/sbin
inside() { "$UTRACEFS" enter "$MNT" -- "$@"; }

# record INPUT OPTION...: trace-cmd's report of a new call_graph that is given INPUT.
record() {
  require trace-cmd
  start_call_graph ''
  inside trace-cmd record "${@:2}" -o trace.dat \
    "$UTRACEFS" run "$MNT" -- "$PROGRAMS/call_graph" <<<"$1" >/dev/null 2>&1
  trace-cmd report trace.dat >decoded
}

test_trace_cmd_records_a_graph() {
  record 'call 1000' -p function_graph -g cg_root --max-graph-depth 2
  assert_eq '1000 1000 1000' "$(grep -c '|  cg_root() {$' decoded) $(grep -c '|    cg_branch()' decoded) $(grep -c '|    cg_leaf()' decoded)"
  assert_match 'call_graph-[0-9]+ .* funcgraph_exit: .* [0-9.]+ us +\|  }$' "$(cat decoded)"
}

test_trace_cmd_records_functions() {
  record 'call 1000' -p function -l 'cg_*' -n cg_root
  assert_eq '3000 1000 0' "$(grep -c ' cg_leaf' decoded) $(grep -c 'function: *cg_branch' decoded) $(grep -c 'function: *cg_root' decoded)"
  inside trace-cmd reset
  assert_eq 'nop 0' "$(cat "$MNT/current_tracer") $(stat_of probes)"
}

# run_perf_tool TOOL ARGUMENT...: starts it, with its output in `output`, and waits until it traces.
run_perf_tool() {
  require "$1-perf"
  start_call_graph ''
  # The tools keep a lock in /var/tmp.
  mount -t tmpfs tmpfs /var/tmp
  spawn env --default-signal=INT setsid "$UTRACEFS" enter "$MNT" -- "$1-perf" "${@:2}" >output 2>errors
  TOOL=$PID
  if [[ $1 == funccount ]]; then
    wait_until pgrep -s "$TOOL" -x sleep >/dev/null # it misses a signal that comes before that
  else
    wait_until is_reading_the_pipe
  fi
}

is_reading_the_pipe() {
  local pid
  for pid in $(descendants "$TOOL"); do
    [[ $(readlink "/proc/$pid"/fd/*) != *trace_pipe* ]] || return 0
  done
  return 1
}

interrupt_perf_tool() {
  kill -INT -- "-$TOOL"
  reap "$TOOL"
  assert_no_match 'WARNING|ERROR' "$(cat output errors)"
  assert_eq 'nop 0' "$(cat "$MNT/current_tracer") $(stat_of probes)"
}

test_funccount() {
  run_perf_tool funccount 'cg_*'
  tell call 100
  interrupt_perf_tool
  assert_match '^cg_leaf +300$' "$(cat output)"
}

test_funcgraph() {
  run_perf_tool funcgraph -T -m 2 cg_branch
  tell call 1
  wait_until grep -q '|  } /\* cg_branch \*/' output
  interrupt_perf_tool
  assert_eq 2 "$(grep -c '|    cg_leaf()' output)"
}

test_functrace() {
  run_perf_tool functrace 'cg_br*'
  tell call 1
  wait_until grep -q 'cg_branch <-cg_root' output
  interrupt_perf_tool
}

test_funcslower() {
  run_perf_tool funcslower -P cg_naps 20000
  tell nap 30
  wait_until grep -qE 'call_gr-[0-9]+ .* us +\|  } /\* cg_naps \*/' output
  interrupt_perf_tool
}

run_tests "$@"
