#!/bin/bash
# `utracefs profile`, `graph` and `list`, on a program whose calls are known, and on a server.
# shellcheck disable=SC2016
TIME_LIMIT=300
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"
# shellcheck source=tests/lib/redis.sh
. "$SOURCE_DIR/tests/lib/redis.sh"
# shellcheck source=tests/lib/questions.sh
. "$SOURCE_DIR/tests/lib/questions.sh"

CALLS='{main: 1, outer: 3, middle: 12, leaf: 61, rest: 1, nap: 2, descend: 4, catcher: 1, thrower: 1, say: 3}'
BY_NAME='(.functions | map({(.name): .}) | add) as $f'

# The program times `rest` from inside and from outside, so the bounds hold under any load.
# assert_time_of_rest NANOSECONDS
assert_time_of_rest() {
  local inside outside
  read -r inside outside <nap-times
  assert_that "$inside * 999 / 1000 <= $1 && $1 <= $outside * 1001 / 1000" "the time of rest"
}

# calls_shown: the graph without its times, thread ids and header.
calls_shown() { sed -n 's/^[^|]*|  //p' out; }

test_a_profile_has_the_known_counts_and_times() {
  ask profile --json -- "$KNOWN" 0
  assert_json out "$BY_NAME | $CALLS | to_entries | all(\$f[.key].calls == .value)"
  assert_json out "$BY_NAME | \$f[\"$AREA\"].calls == 1 and \$f[\"$HOSTILE\"].calls == 1"
  assert_time_of_rest "$(jq "$BY_NAME | \$f.rest.total_ns" out)"
  assert_json out "$BY_NAME | \$f.outer.total_ns == \$f.outer.self_ns + \$f.middle.total_ns and
    \$f.nap.self_ns >= 30e6 and \$f.descend.total_ns == \$f.descend.max_ns and
    \$f.catcher.self_ns >= 10e6 and \$f.thrower.total_ns <= \$f.catcher.total_ns - 10e6"
  assert_json out '.functions | all(.p50_ns <= .p99_ns and .p99_ns <= .max_ns and .max_ns <= .total_ns)'
  assert_json out '.dropped == []'

  ask profile --top 2 leaf 'mid*' 'shapes::*' -- "$KNOWN" 0
  assert_match '^ +CALLS +TOTAL +SELF +SELF% +MEDIAN +P99 +MAX  FUNCTION$' "$(<out)"
  assert_match '^# And 2 more' "$(<out)"
  ask profile leaf libc:nanosleep -- "$KNOWN" 0
  assert_eq 'known_calls:leaf 61 libc:nanosleep 3' "$(awk 'NR > 1 { sub(/:_+/, ":"); print $NF, $1 }' out | sort | xargs)"
}

# assert_output_files: p.folded, p.svg and p.json are of one whole run.
assert_output_files() {
  assert_time_of_rest "$(awk '/main;rest( |;)/ { sum += $NF } END { printf "%d", sum }' p.folded)"
  assert_match '(^|;)main;descend;descend;descend;descend;nap [0-9]{8,}$' "$(<p.folded)"
  grep -qF "main;${HOSTILE/;/\\x3b} " p.folded || fail "$(<p.folded)"

  assert_match ' 60 calls\)$' "$(frames_called p.svg leaf)"
  assert_match ' 1 call\)$' "$(frames_called p.svg "$HOSTILE")"
  assert_match ' 1 call\)$' "$(frames_called p.svg "$AREA")"
  assert_eq 1 "$(xmllint --xpath 'count(//*[local-name()="script"])' p.svg)" scripts

  local calls='[.traceEvents[] | select(.ph == "X")] as $x'
  assert_json p.json "$calls | $CALLS | to_entries | all(. as \$c | \$x | map(select(.name == \$c.key)) | length == \$c.value)"
  assert_json p.json "$calls | \$x | any(.name == \"$HOSTILE\")"
  assert_time_of_rest "$(jq "$calls | \$x[] | select(.name == \"rest\") | .dur * 1000 | round" p.json)"
}

test_a_profiles_files_have_them_too() {
  ask profile --json -o p.folded -o p.svg -o p.json -- "$KNOWN" 0
  assert_output_files
  assert_eq "$(jq '[.functions[].self_ns] | add' out)" "$(awk '{ sum += $NF } END { printf "%d", sum }' p.folded)"
}

test_a_graph_and_its_files_have_them_too() {
  ask graph -o p.folded -o p.svg -o p.json -- "$KNOWN" 0
  assert_output_files
  assert_eq 61 "$(calls_shown | grep -c ' leaf();$')"
  assert_time_of_rest "$(awk '/} \/\* rest \*\// { sub(/\./, "", $2); print $2 }' out)"
  ask graph --json rest nap -- "$KNOWN" 0
  assert_json out 'map([.name, .depth]) == [["nap", 1], ["rest", 0], ["nap", 0]]'
}

test_a_graph_is_cut_by_depth_time_and_function() {
  ask graph --under outer --depth 2 -- "$KNOWN" 0
  local outer=$'outer() {\n  middle();\n  middle();\n  middle();\n  middle();\n} /* outer */'
  # A call that lasts over a pause of the printer takes two lines.
  one_line_each() { calls_shown | sed -zE 's|(\w+)\(\) \{\n *\} /\* \1 \*/|\1();|g'; }
  assert_eq "$outer"$'\n'"$outer"$'\n'"$outer" "$(one_line_each)"
  ask graph --under catcher thrower -- "$KNOWN" 0
  assert_eq $'catcher() {\n  thrower();\n} /* catcher */' "$(one_line_each)"

  converse "$KNOWN"
  start_asking graph rest nap --min-time 500ms -p "$PID" --overhead 0
  tell 'nap 1'
  tell 'nap 600'
  stop_asking
  assert_eq $'rest() {\n  nap();\n} /* rest */' "$(calls_shown)"
  hang_up
}

test_a_running_process_is_profiled_exactly_and_restored() {
  converse "$KNOWN"
  start_asking profile --json --overhead 0 --tree -p "$PID"
  tell 'work 100'
  tell 'fork 10'
  stop_asking
  assert_json out "$BY_NAME | \$f.middle.calls == 110 and \$f.leaf.calls == 550"
  assert_eq '' "$(changed_instructions "$PID" "$KNOWN")"
  hang_up
  assert_nothing_left
}

test_a_loaded_server_keeps_its_big_functions_under_the_default_budget() {
  start_redis
  start_asking profile --json -p "$REDIS" -o redis.svg
  redis-benchmark -s "$TMP/redis.socket" -t incr -n 400000 -P 16 -q >/dev/null
  stop_asking
  assert_eq 400000 "$(redis get counter:__rand_int__)"
  assert_json out '(.dropped | length > 0 and all(.calls > 0)) and
    any(.functions[]; .name == "readQueryFromClient" and .calls > 0)'
  assert_match 'functions? dropped to keep the overhead budget' "$(<err)"
  xmllint --noout redis.svg
  assert_eq '' "$(changed_instructions "$REDIS" "$(command -v redis-server)")"
}

test_samples_place_a_call_that_was_in_flight_and_leave_out_waiting() {
  spawn "$PROGRAMS/busy_loop"
  wait_until test -e looping
  ask profile --json -p "$PID" -d 1.5
  ! grep -q 'no CPU%' err || skip "$(<err)"
  jq -e '.counts.samples >= 100' out >/dev/null || skip 'the machine is too busy to give 100 samples'
  assert_json out "$BY_NAME | .functions[0].name == \"loop_for_ever\" and \$f.loop_for_ever.calls == 0 and
    \$f.tiny.dropped and \$f.doze.calls > 0 and \$f.doze.cpu_ns < \$f.doze.self_ns / 10"
  ask profile -p "$PID" -d 1.5
  assert_match '^ CPU% +CALLS' "$(<out)"
  assert_match 'loop_for_ever  # in flight$' "$(<out)"
}

test_trace_keeps_a_budget_and_names_what_it_drops() {
  spawn "$PROGRAMS/busy_loop"
  wait_until test -e looping
  ask trace --overhead 2 --hist function tiny doze -p "$PID" -d 1
  assert_match 'dropped .*tiny after [0-9,]+ hits' "$(<err)"
  assert_no_match doze "$(<err)"
}

test_the_one_line_recipes_answer() {
  start_redis
  local command count=0
  while read -r command; do
    if [[ $command == list* ]]; then
      eval "ask $command -p $REDIS"
    else
      eval "start_asking $command -p $REDIS"
      redis eval 'for i = 1, 3e6 do end' 0 >/dev/null
      redis -r 2 save >/dev/null
      stop_asking
    fi
    assert_that "$(grep -vc '^#' out) >= 2" "lines from $command"
    count=$((count + 1))
  done < <(sed -n 's/^| .* | `utracefs \(.*\)` |$/\1/p' "$SOURCE_DIR/docs/recipes.md")
  assert_eq 8 "$count" recipes
}

test_a_misspelt_function_lists_the_nearest() {
  assert_fails 'nearest names: middle' "$UTRACEFS" profile midle -- "$KNOWN" 0
  assert_eq 2 "$STATUS"
  assert_fails 'nearest names: outer' "$UTRACEFS" graph --under outter -- "$KNOWN" 0
  assert_fails 'nearest names: malloc' "$UTRACEFS" graph libc:maloc -- "$KNOWN" 0
  assert_fails 'nearest names: middle' "$UTRACEFS" list "$KNOWN" midle
  ask profile --json libplugin_first:plugin_work libplugin_first:plugin_wrok -- \
    sh -c 'exec "$0" >/dev/null' "$PROGRAMS/plugin_host" <<<$'open 1\ncall 3'
  assert_json out "$BY_NAME | \$f.plugin_work.calls == 4"
  assert_match 'plugin_wrok.*plugin_work' "$(<err)"
}

test_functions_are_listed_for_a_file_a_program_and_a_process() {
  ask list "$KNOWN"
  grep -qxF "known_calls:$AREA" out || fail "$(<out)"
  mv out of-file
  ask list -- "$KNOWN" 0
  [[ ! -e nap-times ]] || fail "the program ran"
  diff of-file out
  converse "$KNOWN"
  ask list --json 'mid*' libc:dlopen -p "$PID"
  assert_json out '.functions | any(.name == "middle" and .state == "ok") and
    any(.name == "dlopen" and .module == "libc" and .state == "entry-only" and .reason != null)'
  hang_up
  ask list "$KNOWN:[l-m]e*"
  assert_eq known_calls:leaf "$(<out)"
  ask list "$PROGRAMS/shapes"
  assert_match '  # refused: .+' "$(<out)"
  assert_fails 'there is no file nothing' "$UTRACEFS" list nothing
}

test_a_program_is_known_by_the_name_that_it_was_run_by() {
  ln -s "$KNOWN" linked
  ask profile --json linked:outer -- ./linked 0
  assert_json out '.functions | map([.name, .calls]) == [["outer", 3]]'
  ask list linked:outer -- ./linked
  assert_eq known_calls:outer "$(<out)"
}

test_runs_of_one_program_share_their_rows() {
  ask profile --json known_calls:leaf -- sh -c '"$0" 0 && "$0" 0' "$KNOWN"
  assert_json out '.functions | map([.name, .calls]) == [["leaf", 122]]'
}

test_a_stripped_program_gets_a_hint() {
  strip -o stripped "$KNOWN"
  ask profile -- ./stripped 0
  assert_match 'stripped is stripped.*debug symbols' "$(<err)"
}

run_tests "$@"
