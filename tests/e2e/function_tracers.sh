#!/bin/bash
# The function and function_graph tracers: which functions they take, and a graph that stays right.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/call_graph.sh
. "$SOURCE_DIR/tests/lib/call_graph.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

readonly ROOT='root(branch(leaf() leaf()) leaf())'

start_graph() {
  start_call_graph "$@"
  put current_tracer function_graph
}

test_the_graph_follows_every_way_out_of_a_call() {
  start_graph
  # A call site's first call takes the full handler, and its second the quick one.
  for _ in 1 2; do
    assert_graph "$ROOT $ROOT" call 2
    assert_graph 'tail(branch(leaf() leaf())) leaf()' tail
    assert_graph 'recurse(recurse(recurse()))' recurse 2
    assert_graph 'catcher(guarded(thrower() cleanup()) leaf())' throw
    assert_graph 'lander(jumped_over(jumper()) leaf())' jump
    assert_graph 'signalled(handler(leaf()) leaf())' signal
    assert_graph 'resume(yield()) resume() leaf()' coroutine
  done
  put trace ''
  tell exit_thread
  wait_until prints 'exit_thread()' graph
  hang_up
}

test_a_function_is_printed_by_the_name_that_chose_it() {
  mount_tracefs
  put current_tracer function_graph
  local name
  for name in write __write; do
    put set_ftrace_filter "$name:mod:libc"
    put trace ''
    traced echo hello
    assert_match " $name \[libc\]\(\)" "$(<"$MNT/trace")"
  done
}

test_each_thread_has_its_own_depth() {
  start_graph
  tell threads 500
  timeout 10 dd if="$MNT/utracefs/call_pipe" iflag=nonblock bs=64k >rows 2>/dev/null || true
  assert_eq '4 20000 0' "$(awk -F '\t' '
    $1 == "entry" { wrong += $5 != depth[$4]++; open[$4, $5] = $8; since[$4, $5] = $2 }
    $1 == "exit" { wrong += $5 != --depth[$4] || open[$4, $5] != $8 || since[$4, $5] + $6 != $2 }
    END { print length(depth), NR, wrong }' rows)"
  assert_match $'^entry\t[0-9]+\t'"$PID"$'\t[0-9]+\t0\t0\tcall_graph\tcg_root\tcg_root\tcall_graph$' \
    "$(head -n 1 rows)"
}

test_calls_in_flight_are_left_out() {
  start_graph
  say wait
  wait_until grep -q cg_wait "$MNT/trace"
  put current_tracer nop
  put current_tracer function_graph
  tell x
  assert_eq 'leaf()' "$(graph)"
  assert_graph "$ROOT" call 1
}

test_a_function_that_leaves_the_filter_leaves_nothing_open() {
  start_graph
  say wait
  wait_until grep -q cg_wait "$MNT/trace"
  append set_ftrace_filter '!cg_wait'
  tell x
  assert_eq 'wait() leaf()' "$(graph)"
}

test_a_loss_is_marked_and_nothing_is_paired_across_it() {
  start_graph 'cg_batch cg_leaf cg_wait'
  put tracing_thresh 1000
  freeze "$DAEMON"
  tell batch 40
  say wait
  kill -CONT "$DAEMON"
  tell x
  tell batch 1
  local lost
  lost=$(stat_of lost_events)
  assert_that "$lost > 0"
  assert_eq "$lost" "$(awk '/\/\* LOST [0-9]+ EVENTS \*\// { n += $(NF - 2) } END { print n }' "$MNT/trace")"

  put tracing_thresh 0
  assert_graph 'leaf() leaf() leaf()' call 1
}

test_an_empty_filter_takes_a_later_program_from_its_start() {
  mount_tracefs
  put current_tracer function_graph
  traced "$PROGRAMS/call_graph" <<<'call 1' >/dev/null
  assert_match "(^| )main\(.*${ROOT//[()]/.}" "$(graph)"
  assert_no_match 'MISPLACED|\[libc\]' "$(graph)"
  assert_eq skipped "$(column_of untraced_functions _start STATE)"
}

test_a_pattern_with_a_module_waits_for_it() {
  mount_tracefs
  assert_fails 'Invalid argument' put set_ftrace_filter cg_root
  assert_match 'write cg_root:mod:\*' "$(cat "$MNT/error_log")"
  put set_ftrace_filter 'cg_[nr]*:mod:!* usleep:mod:libc.so.6 cg_leaf:mod:other'
  put current_tracer function_graph
  converse traced "$PROGRAMS/call_graph"
  assert_graph 'naps(nap(usleep [libc]()) nap(usleep [libc]()))' nap
  assert_graph 'root()' call 1
  assert_match '^usleep \[libc\]$' "$(cat "$MNT/set_ftrace_filter")"
  assert_match '^cg_leaf:mod:other$' "$(cat "$MNT/set_ftrace_filter")"
  assert_match '^usleep \[libc\] \(1\)$' "$(cat "$MNT/enabled_functions")"
}

test_a_cpp_function_is_chosen_by_its_demangled_name() {
  start_graph 'shapes::area<*>'
  assert_match '^_ZN6shapes4area' "$(cat "$MNT/set_ftrace_filter")"
  tell area 3
  assert_match '^_ZN6shapes4area[^ ]*\(\)$' "$(graph)"
}

test_a_graph_function_in_a_library_needs_no_filter() {
  start_graph ''
  put set_graph_function usleep
  assert_graph 'usleep [libc]() usleep [libc]()' nap
}

test_the_function_tracer_names_real_callers_beside_a_graph() {
  start_call_graph
  mkdir "$MNT/instances/side"
  put instances/side/current_tracer function_graph
  put set_graph_function cg_tail
  put current_tracer function
  tell tail
  assert_eq 'tail(branch(leaf() leaf()))' "$(graph instances/side)"
  assert_no_match 'cg_branch <-(0x|cg_tail|utracefs)' "$(records)"
  assert_eq 2 "$(records | grep -c 'cg_leaf <-cg_branch$')"

  rmdir "$MNT/instances/side"
  put trace_options func_stack_trace
  put set_ftrace_filter cg_branch
  put trace ''
  tell call 1
  assert_eq '=> cg_branch => cg_root' "$(records | sed -n 3,4p | xargs)"
}

test_nop_restores_the_code_in_one_batch() {
  start_graph ''
  tell call 1
  assert_that "$(stat_of armed_sites) > 20"
  synchronize
  local periods
  periods=$(stat_of grace_periods)
  put current_tracer nop
  assert_eq '' "$(cat "$MNT/enabled_functions")"
  synchronize
  assert_that "$(stat_of grace_periods) - $periods <= 2"
  assert_eq '0 0' "$(stat_of probes) $(stat_of armed_sites)"
  # Relays stay in padding, so look only at where the functions start.
  local start size base
  base=$(readelf -lW "$PROGRAMS/call_graph" | awk '$1 == "LOAD" && / E / { print $3 }')
  changed_code "$PID" "$PROGRAMS/call_graph" >changed
  while read -r start size _; do
    assert_eq '' "$(awk -v from=$((16#$start - base)) -v size=$((16#$size)) \
      '$1 > from && $1 <= from + size && $1 <= from + 8' changed)"
  done < <(nm -S "$PROGRAMS/call_graph" | grep ' T cg_')
  hang_up
}

test_the_list_says_why_a_function_cannot_be_probed() {
  mount_tracefs
  exec 3<>"$MNT/utracefs/functions"
  echo "$PROGRAMS/call_graph" >&3
  cat <&3 >offline
  assert_match $'^call_graph\tcg_root\tcg_root\t0x[0-9a-f]+\tok\t$' "$(cat offline)"
  assert_match $'\tlong shapes::area<long>\\(long\\)' "$(cat offline)"
  assert_match $'^call_graph\t_start\t.*\tentry-only\t.' "$(cat offline)"
  converse traced "$PROGRAMS/call_graph"
  assert_eq "$(cat offline)" "$(cat "$MNT/utracefs/functions")"
  printf 'libc\tdlsy?\n' >&3
  assert_match $'^libc\tdlsym\t.*\tentry-only\t.' "$(cat <&3)"

  strip -o bare "$PROGRAMS/call_graph"
  echo "$PWD/bare" >&3
  assert_match '^# stripped bare$' "$(cat <&3)"
  assert_fails 'Exec format error' put utracefs/functions "$PWD/offline"
  assert_fails 'No such file' put utracefs/functions /no/such/file
  assert_fails 'No such file' put utracefs/functions libabsent
}

run_tests "$@"
