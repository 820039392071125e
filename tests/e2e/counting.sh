#!/bin/bash
# Targets filter and count their own hits, exactly, and with the results that the daemon would have.
# shellcheck source=tests/lib/harness.sh
# shellcheck disable=SC2016 # $arg1, $retval and $duration are the probe language's
. "$(dirname "$0")/../lib/harness.sh"

EVENT=events/t/counted
# Four times what a thread's ring holds.
MANY=2000000

start() {
  mount_tracefs
  converse traced "$PROGRAMS/twins"
  define "p:t/counted counted ${1:-a=%di:s64 b=%si:s64}"
}

total() { awk -v name="$1:" '$1 == name { sum += $2 } END { print sum + 0 }' "$MNT/${2:-$EVENT}/hist"; }
rows() { grep '^{' "$MNT/${1:-$EVENT}/hist" | tr -d '{}' | tr -s ' ' | sed 's/^ //'; }

# Whatever is not done in the target must wait in its ring.
tell_behind_its_back() {
  freeze "$DAEMON"
  tell "$@"
  kill -CONT "$DAEMON"
}

assert_all_counted() {
  assert_eq "$1 $1 0" "$(total Hits) $(hits_of counted) $(stat_of lost_events)" 'in hist, in the profile, lost'
}

test_a_histogram_needs_no_daemon_to_keep_up() {
  start
  put "$EVENT/trigger" 'hist:keys=a:vals=b:sort=a'
  tell_behind_its_back threads "$MANY"
  assert_all_counted $((4 * MANY))
  assert_eq "a: 3 hitcount: $MANY b: $((MANY * (MANY + 2) / 2))" "$(rows | tail -n 1)"
}

test_the_trace_command_counts_there_with_no_flag() {
  require_fuse
  "$UTRACEFS" trace 'counted a=$arg1:u64 if a > 1' --hist a -- "$PROGRAMS/twins" <<<"threads $MANY" >out 2>err
  assert_eq "2 $MANY 3 $MANY" "$(awk '/^[23] / { gsub(",", ""); print $1, $2 }' out | sort | xargs)"
}

test_values_from_memory_are_counted_there_too() {
  start 'a=+0(%cx):u32'
  put "$EVENT/trigger" 'hist:keys=a.log2,common_cpu'
  tell_behind_its_back repeat "$MANY"
  assert_all_counted "$MANY"
}

test_a_rejected_hit_takes_no_room_in_the_ring() {
  start 'a=%di:s64 b=%si:s64 who=$comm'
  put "$EVENT/filter" "b >= $((MANY - 8)) && a == 1 && who ~ \"tw*\""
  put "$EVENT/enable" 1
  put options/stacktrace 1
  tell_behind_its_back repeat "$MANY"
  assert_eq "2 $MANY 0" "$(count_records counted) $(hits_of counted) $(stat_of lost_events)"
  assert_eq 2 "$(grep -c '<stack trace>' "$MNT/trace")"
}

test_durations_are_filtered_and_summed_there() {
  start
  define 'r:t/linger linger took=$duration'
  put events/t/linger/trigger 'hist:keys=common_pid:vals=took if took >= 3000000'
  local start=${EPOCHREALTIME/./} elapsed hits sum
  tell linger 3000000
  elapsed=$(((${EPOCHREALTIME/./} - start) * 1000))
  read -r _ _ _ hits _ sum < <(rows events/t/linger)
  ((hits == 10 && sum >= 30000000 && sum <= elapsed)) || fail "$hits calls took $sum of $elapsed ns"
}

test_each_task_keeps_its_own_counts_when_it_ends() {
  start
  put "$EVENT/trigger" 'hist:keys=common_pid.execname'
  local command
  for command in repeat thread thread thread fork vfork fork; do tell "$command" 1000; done
  assert_eq "$(printf '1000\n%.0s' {1..7})" "$(rows | awk '{ print $NF }')"
  tell repeat 2000
  tell rename
  tell repeat 3000
  hang_up
  assert_all_counted 12000
}

test_each_change_holds_from_its_write_on() {
  start
  put "$EVENT/trigger" 'hist:keys=a'
  tell repeat 100
  append "$EVENT/trigger" 'hist:keys=a:clear'
  tell repeat 200
  append "$EVENT/trigger" 'hist:keys=a:pause'
  tell repeat 400
  append "$EVENT/trigger" 'hist:keys=a:continue'
  put tracing_on 0
  tell repeat 800
  put set_event_pid 1
  tell repeat 1600
  : >"$MNT/set_event_pid"
  put tracing_on 1
  assert_eq '1000 3100' "$(total Hits) $(hits_of counted)"

  put "$EVENT/filter" 'a == 9'
  put "$EVENT/enable" 1
  tell repeat 40
  put events/t/filter 'a < 2'
  tell repeat 80
  put "$EVENT/filter" 'no filter at all' 2>/dev/null || true
  tell repeat 4
  put "$EVENT/enable" 0
  tell repeat 16
  assert_eq '44 1140' "$(count_records) $(total Hits)"
}

test_another_instance_or_a_trigger_gets_the_hits_that_it_needs() {
  start
  put "$EVENT/trigger" 'hist:keys=a'
  tell repeat 100
  mkdir "$MNT/instances/other"
  put "instances/other/$EVENT/enable" 1
  tell repeat 20
  assert_eq 20 "$(grep -c counted: "$MNT/instances/other/trace")"
  rmdir "$MNT/instances/other"
  define 'p:t/linger linger'
  put events/t/linger/trigger 'disable_hist:t:counted'
  tell repeat 3
  tell linger 0
  tell repeat 4000
  assert_eq 123 "$(total Hits)"
}

test_no_hit_is_lost_or_counted_twice_while_the_sieve_changes() {
  start
  put "$EVENT/trigger" 'hist:keys=a'
  tell flood
  local round
  for ((round = 0; round < 100; round++)); do
    append "$EVENT/trigger" 'hist:keys=b.log2'
    put "$EVENT/filter" "a > $((round + 4))"
    put "$EVENT/enable" $((round % 2))
    append "$EVENT/trigger" '!hist:keys=b.log2'
    ((round % 10 != 0)) || synchronize
  done
  tell stop
  assert_all_counted "$REPLY"
  assert_eq "$(printf "$((REPLY / 4))\\n%.0s" {1..4})" "$(rows | awk '{ print $NF }')"
  assert_eq 0 "$(stat_of stale_reads)"
}

test_more_keys_than_a_thread_has_cells() {
  start
  local sums round
  for sums in '' :vals=b; do
    put "$EVENT/trigger" "hist:keys=a$sums:size=32768"
    for ((round = 0; round < 6; round++)); do tell keys 30000; done
    assert_eq "30000 hitcount: 6${sums:+ b: 6}" "$(rows | cut -d ' ' -f 3- | uniq -c | sed 's/^ *//')"
  done
  assert_eq '360000 0' "$(hits_of counted) $(stat_of lost_events)"
}

test_a_hit_in_a_signal_handler_is_counted_or_missed() {
  start
  put "$EVENT/trigger" 'hist:keys=a'
  tell signals 2000
  assert_eq "$REPLY" $(($(total Hits) + $(misses_of counted)))
  (($(misses_of counted) > 0)) || fail 'no signal came inside a handler'
}

# Each of these ends in another part of the agent's assembly code, or passes through it.
test_registers_flags_and_the_red_zone_survive() {
  mount_tracefs
  converse traced "$PROGRAMS/live_registers"
  local event query calls=0 events=(entry in out only)
  local six='a=%di b=%si %dx %cx %r8 %r9'
  define "p:t/entry by_jump $six" "p:t/in by_pushes $six %ax" 'r:t/out by_pushes a=$retval b=%cx' \
    'r:t/only by_relay a=$retval b=%r9'
  for event in "${events[@]}"; do put "events/t/$event/enable" 1; done
  for query in '' hist:keys=common_pid hist:keys=a.log2 'hist:keys=b if a != 5' hist:keys=a,b:vals=a; do
    for event in "${events[@]}"; do
      [[ -z $query ]] || { put "events/t/$event/enable" 0 && put "events/t/$event/trigger" "$query"; }
    done
    tell 'call 200'
    calls=$((calls + 200))
    for event in "${events[@]}"; do assert_eq "$calls" "$(hits_of "$event")" "$event, with $query"; done
  done
  hang_up
}

test_a_target_that_scribbles_over_its_counts_harms_nobody() {
  mount_tracefs
  converse traced "$PROGRAMS/scribbler"
  define 'p:t/victim victim n=%di'
  put events/t/victim/trigger 'hist:keys=n:vals=n'
  tell call 1
  tell call 1
  tell scribble 1
  tell call 1
  tell call 2
  wait_until prints 1 stat_of dropped_targets
  assert_match Totals "$(<"$MNT/events/t/victim/hist")"
  hang_up
}

# The property. These leave their choice in $PICKED, since a subshell would not move $RANDOM.

pick() { PICKED=${*:1 + RANDOM % $#:1}; }

pick_filter() {
  local text='' terms
  for ((terms = 1 + RANDOM % 3; terms > 0; terms--)); do
    pick '' '' '!' && text+="$PICKED("
    pick a a b c && text+=$PICKED
    pick '==' '!=' '<' '<=' '>' '>=' '&' && text+=" $PICKED "
    pick 0 1 2 127 128 255 32768 65535 0x80000000 0x100000000 && text+="$PICKED)"
    pick '' '' '' '' '' ' || comm ~ "x*"' ' && common_pid != 1' && text+=$PICKED
    pick '&&' '||' && ((terms > 1)) && text+=" $PICKED "
  done
  PICKED=$text
}

pick_histogram() {
  local text=hist:keys=
  pick a a a.log2 a.buckets=100 b b.log2 b.hex common_pid && text+=$PICKED
  pick '' '' '' ,c ,c,common_pid ,c,b.log2 && text+=$PICKED
  pick '' '' :vals=b :vals=a,c && text+=$PICKED
  pick '' :size=128 && text+=$PICKED
  if ((RANDOM % 2)); then pick_filter && text+=" if $PICKED"; fi
  PICKED=$text
}

# A trigger, even a spent one, has the daemon see every hit.
define_twins() {
  local types=(u8 s8 u16 s16 u32 s32 u64 s64) kind=p first second
  pick "${types[@]}" && first=$PICKED
  pick "${types[@]}" && second=$PICKED
  pick %di %di %di '+0(%cx)' '$retval'
  [[ $PICKED != '$retval' ]] || kind=r
  local arguments="a=$PICKED:$first b=%si:$second c=%dx:u8"
  [[ $kind == p ]] || arguments="a=\$retval:$first b=\$retval:$second c=\$retval:u8"
  define "$kind:t/counted counted $arguments" "$kind:t/shipped shipped $arguments"
  put events/t/shipped/trigger traceon:0
}

for_both() {
  local twin
  for twin in counted shipped; do append "$1events/t/$twin/$2" "$3" || return; done
}

results_of() {
  cat "$MNT"/{,instances/other/}"events/t/$1/hist"
  sed -n "s/.* $1: ([^)]*)//p" "$MNT"/{,instances/other/}trace
  hits_of "$1"
}

test_targets_and_the_daemon_agree_on_random_filters_and_histograms() {
  mount_tracefs
  converse traced "$PROGRAMS/twins"
  mkdir "$MNT/instances/other"
  local seed folder count
  for ((seed = 1; seed <= 80; seed++)); do
    RANDOM=$seed
    define_twins
    for folder in '' instances/other/; do
      [[ -z $folder ]] || ((RANDOM % 4 == 0)) || continue
      pick 0 1 1 1 2
      for ((count = PICKED; count > 0; count--)); do
        pick_histogram
        for_both "$folder" trigger "$PICKED" || assert_match 'already exists' "$(<"$MNT/${folder}error_log")"
      done
      ((RANDOM % 2)) && [[ $(<"$MNT/$folder$EVENT/hist") ]] && continue
      pick_filter
      for_both "$folder" filter "$PICKED"
      for_both "$folder" enable 1
    done
    tell both "$seed"
    assert_eq "$(results_of shipped)" "$(results_of counted)" "seed $seed"
    put events/t/shipped/trigger '!traceon'
    for folder in '' instances/other/; do
      for_both "$folder" enable 0
      : >"$MNT/$folder$EVENT/trigger"
      : >"$MNT/${folder}events/t/shipped/trigger"
    done
    : >"$MNT/kprobe_events"
  done
}

run_tests "$@"
