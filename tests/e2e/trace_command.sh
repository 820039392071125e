#!/bin/bash
# `utracefs trace`, the session that it shares with `graph` and `profile`, and `attach --tree`.
# shellcheck disable=SC2016
TIME_LIMIT=300
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"
# shellcheck source=tests/lib/questions.sh
. "$SOURCE_DIR/tests/lib/questions.sh"

is_restored() { [[ -z $(changed_instructions "$PID" "$KNOWN") ]]; }
lines_of() { grep -c -- "$1" out || true; }

test_records_come_in_the_columns_of_trace_pipe_and_the_status_is_the_programs() {
  STATUS=0
  "$UTRACEFS" trace 'leaf n=$arg1:s64 if n == 5' 'outer%return sum=$retval:s32' \
    'say text=+0($arg1):string' -- "$KNOWN" 42 >out 2>err || STATUS=$?
  assert_eq 42 "$STATUS"
  assert_eq '' "$(<err)"
  assert_eq 12 "$(grep -cE '^ +known_calls-[0-9]+ +\[[0-9]{3}\] \.{5} +[0-9.]+: leaf: \(leaf\+0x0/0x[0-9a-f]+\) n=5$' out)"
  assert_eq 3 "$(lines_of 'outer__return: (main+.* <- outer) sum=120$')"
  assert_eq 18 "$(wc -l <out)" "lines, of which no string makes a second"
  grep -qF 'text="café \"x\" y=1\n => forged\x1b[2J\\"' out || fail "$(<out)"
  assert_nothing_left
}

test_json_has_every_value_and_stack_as_the_program_had_them() {
  ask trace --json --stack 'say text=+0($arg1):string bad=+0(\8):string two=+0($arg1):char[2]' \
    'leaf n=$arg1 if n > 5' -- "$KNOWN" 0
  assert_json out 'map(.args.text) == ["plain", "café \"x\" y=1\n => forged\u001b[2J\\", "plain", null]'
  assert_json out '.[0] | .args == {text: "plain", bad: null, two: ["p", "l"]} and .stack[:2] == ["say", "main"]'
  assert_json out '.[3] | .comm == "a\n[1] \"b\"" and .tid != .pid and .args.n == 1000 and
    .function == "leaf" and .stack[:2] == ["leaf", "in_thread"]'
}

test_a_cpp_name_needs_no_quotes_and_may_be_a_pattern() {
  ask trace "$AREA side=\$arg2:s32" "known_calls:$AREA%return area=\$retval:s32 if area > 1" \
    'shapes::Box<int>::operator&' -- "$KNOWN" 0
  grep -qF "($AREA+0x0/" out || fail "$(<out)"
  assert_eq 'side=6 area=36' "$(grep -oE '(side|area)=[0-9]+$' out | xargs)"
  assert_eq 3 "$(wc -l <out)"
  ask trace --json 'shapes::*' -- "$KNOWN" 0
  assert_json out "map(.function) | sort == [\"$AREA\", \"shapes::Box<int>::operator&(shapes::Box<int> const&)\"]"
}

test_a_histogram_counts_by_keys_ranges_functions_and_stacks() {
  ask trace 'leaf n=$arg1:u64 if n < 1000' --hist n.log2 -- "$KNOWN" 0
  assert_eq '0-1 12 2-2 12 3-4 24 5-8 12' "$(awk '/^[0-9]/ { print $1, $2 }' out | xargs)"
  assert_match '^3-4 +24 +40.0  #{30}$' "$(<out)"
  ask trace 'say text=+0($arg1):string' --hist text,function --json -- "$KNOWN" 0
  assert_json out '.rows == [{keys: {text: "plain", function: "say"}, count: 2},
    {keys: {text: "café \"x\" y=1\n => forged\u001b[2J\\", function: "say"}, count: 1}]'
  ask trace leaf --hist thread --stack --json -- "$KNOWN" 0
  assert_json out '.rows | map([.stack[1], .count]) == [["middle", 60], ["in_thread", 1]]'
}

test_output_files_count_the_records() {
  ask trace 'leaf n=$arg1:u8' -o t.folded -o t.svg -o t.json -- "$KNOWN" 0
  assert_match ';main;outer;middle;leaf 60$' "$(<t.folded)"
  assert_match '^leaf \(60 hits, 98.36%\)$' "$(frames_called t.svg leaf)"
  assert_json t.json '[.traceEvents[] | select(.ph == "i" and .name == "leaf" and .args.n == 5)] | length == 12'
}

# assert_caret TEXT CARET ARGUMENT...: the program is not run, and the mistake is shown.
assert_caret() {
  assert_fails . "$UTRACEFS" "${@:3}" -- "$KNOWN" 0
  assert_eq 2 "$STATUS"
  "$UTRACEFS" "${@:3}" -- "$KNOWN" 0 2>err || true
  assert_eq "  $1"$'\n'"  $2" "$(sed -n 2,3p err)"
  [[ ! -e nap-times ]] || fail "the program ran"
}

test_a_mistake_gets_a_caret_and_the_nearest_names() {
  assert_caret 'leaf n=$arg1:s65' '             ^' trace 'leaf  n=$arg1:s65'
  assert_caret 'shapes::Box<int>::area n=%zz' '                         ^' trace 'shapes::Box<int>::area n=%zz'
  assert_caret 'leaf n=$arg1 if m > 1' '                ^' trace 'leaf n=$arg1 if m > 1'
  assert_match 'Its arguments: n$' "$(<err)"
  assert_caret '--hist n,m' '         ^' trace 'leaf n=$arg1' --hist n,m
  assert_caret 'midle' '^' trace midle
  assert_match 'nearest names: middle' "$(<err)"
  assert_caret 'libc:maloc' '     ^' trace libc:maloc
  assert_match 'nearest names: malloc' "$(<err)"
  assert_caret 'shapes::Box<int>::aera' '^' trace 'shapes::Box<int>::aera'
  assert_match 'nearest names: shapes::Box<int>::area' "$(<err)"
  assert_nothing_left
}

test_a_library_that_loads_later_is_traced_and_its_names_are_suggested() {
  ask trace libplugin_first:plugin_work libplugin_first:plugin_wrok -- "$PROGRAMS/plugin_host" <<<$'open 1\ncall 3'
  assert_eq 4 "$(lines_of ' plugin_work: ')"
  assert_match 'libplugin_first is not loaded, so plugin_work waits' "$(<err)"
  assert_match 'plugin_wrok.*plugin_work' "$(<err)"
}

test_a_running_process_is_traced_until_ctrl_c_and_its_later_children_are_not() {
  converse "$KNOWN"
  start_asking trace leaf -p "$PID"
  tell 'work 2'
  wait_until prints 10 lines_of ' leaf: '
  tell 'fork 3'
  tell split
  local child=$REPLY
  kill -USR1 "$child"
  hear
  assert_eq '' "$(changed_instructions "$child" "$KNOWN")"
  stop_asking
  assert_eq '10 1' "$(wc -l <out) $(wc -l <err)" "lines of output and of warnings"
  is_restored || fail "the code is still patched"
  hang_up
  assert_nothing_left
}

test_a_tree_has_its_present_and_future_descendants() {
  converse "$KNOWN"
  tell split
  local child=$REPLY
  start_asking trace 'leaf n=$arg1:u64' --tree -p "$PID"
  kill -USR1 "$child"
  hear
  tell 'fork 3'
  assert_eq 15 "$(wait_until prints 16 lines_of ' leaf: ' && lines_of "-$REPLY ")"
  assert_eq 1 "$(lines_of "-$child .* n=500")"
  hang_up
  finish "$ASKER" # by itself
}

test_attach_and_detach_take_a_tree() {
  mount_tracefs
  converse "$KNOWN"
  tell split
  local child=$REPLY
  "$UTRACEFS" attach --tree "$MNT" "$PID"
  assert_eq 2 "$(grep -cE "^($PID|$child) .* traced$" "$MNT/utracefs/targets")"
  probe 'p:t/leaf leaf'
  "$UTRACEFS" attach --tree "$MNT" "$PID"
  "$UTRACEFS" detach --tree "$MNT" "$PID"
  assert_eq '' "$(<"$MNT/utracefs/targets")$(changed_instructions "$PID" "$KNOWN")$(changed_instructions "$child" "$KNOWN")"
  assert_fails 'nor any of its descendants' "$UTRACEFS" detach --tree "$MNT" "$PID"
  hang_up
}

test_a_time_limit_or_a_closed_output_ends_it() {
  converse "$KNOWN"
  ask trace leaf -p "$PID" -d 0.1
  tell 'work 1'
  hang_up
  ask trace libc:getpid -d 0.1 -- sleep 1000
  "$UTRACEFS" trace libc:write -- sh -c 'while :; do echo >/dev/null; done' | head -n 1 >out
  assert_eq 1 "$(lines_of ' write: ')"
}

test_a_signal_goes_on_to_the_program_and_the_result_is_still_printed() {
  spawn "$UTRACEFS" trace libc:execve --hist function -- sh -c 'echo >started; exec sleep 1000' >out
  wait_until test -e started
  wait_until pgrep -xP "$PID" sleep >/dev/null
  stop
  assert_eq 143 "$STATUS"
  assert_match '^(__)?execve +[1-9]' "$(<out)"
}

test_a_killed_command_leaves_nothing_and_harms_nothing() {
  converse "$KNOWN"
  start_asking trace leaf -p "$PID"
  local daemon
  daemon=$(pgrep -P "$ASKER")
  assert_nothing_left
  ! is_restored || fail "nothing was patched"
  stop "$ASKER" KILL
  wait_until has_ended "$daemon"
  is_restored || fail "the code is still patched"

  start_asking trace leaf -p "$PID"
  kill -KILL "$(pgrep -P "$ASKER")"
  reap "$ASKER"
  assert_eq 125 "$STATUS"
  assert_match 'the daemon has died' "$(<err)"
  assert_nothing_left
  tell 'work 2'
  hang_up
}

test_an_ordinary_user_can_do_it() {
  allow_ordinary_user
  KNOWN=$PROGRAMS/known_calls ASKING_AS=("${AS_USER[@]}")
  assert_eq 3 "$(as_user "$UTRACEFS" trace outer -- "$KNOWN" 0 | wc -l)"
  ! grep -qs '^[1-3]' /proc/sys/kernel/yama/ptrace_scope || return 0
  converse "${AS_USER[@]}" "$KNOWN"
  start_asking trace middle -p "$PID"
  tell 'work 7'
  stop_asking
  assert_eq 7 "$(wc -l <out)"
  hang_up
  assert_nothing_left
}

test_a_wrong_command_line_is_explained() {
  assert_fails 'give -p PID, or end with -- CMD' "$UTRACEFS" trace leaf
  assert_fails 'not both' "$UTRACEFS" trace leaf -p 1 -- true
  assert_fails "'x.png' is not a .svg" "$UTRACEFS" profile -o x.png -- true
  assert_fails 'not a number of seconds' "$UTRACEFS" graph -d -1 -- true
  assert_fails 'not a percentage' "$UTRACEFS" profile --overhead nan -- true
  assert_eq 2 "$STATUS"
  assert_fails 'cannot run' "$UTRACEFS" trace leaf -- ./no-such-program
  assert_eq 127 "$STATUS"
  assert_fails 'cannot write no/x.svg' "$UTRACEFS" trace leaf -o no/x.svg -- "$KNOWN" 0
  assert_eq 125 "$STATUS"
}

run_tests "$@"
