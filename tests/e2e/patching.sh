#!/bin/bash
# Probes on code of every shape leave it working, and leave every register as it was.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# The kind of patch and the state of an event, from utracefs/list.
site_of() { awk -v event="$1" '$6 == event { print $3, $4 }' "$MNT/utracefs/list"; }

# instructions PROGRAM: "FUNCTION OFFSET" for each instruction of each function in its .text.
instructions() {
  local word name start
  objdump -d -j .text --no-show-raw-insn "$1" | grep -vE 'hlt$|int3$' | while read -r word name _; do
    case $word$name in
      *'>:') start=$((0x$word)) && FUNCTION=${name:1:-2} ;;
      [0-9a-f]*:*) echo "$FUNCTION $((0x${word%:} - start))" ;;
    esac
  done
}

# Defines and enables an event for each line of `instructions`, as far as they are accepted.
try_each() {
  local name offset event
  while read -r name offset; do
    event=${name//./_}_$offset
    if append kprobe_events "p:t/$event $name+$offset"; then put "events/t/$event/enable" 1 || true; fi
  done 2>/dev/null
}

check_registers() {
  local function
  converse traced "$PROGRAMS/live_registers"
  for function in by_jump by_relay by_pushes by_pause in_the_middle known_leaf; do
    probe "$1:t/$function $function $2"
  done
  tell 'call 200'
  for function in by_jump by_relay by_pushes by_pause in_the_middle known_leaf; do
    assert_eq 200 "$(hits_of "$function")" "the hits of $function"
  done
  assert_eq 'jump armed,relay armed,push+jump armed,multi armed' \
    "$(site_of t/by_jump),$(site_of t/by_relay),$(site_of t/by_pushes),$(site_of t/by_pause)"
  hang_up
}

# The arguments take the handler through its paths that fault, copy strings and make system calls.
# shellcheck disable=SC2016
readonly FETCHES='%ax +0(%bx):u64 +0(%sp):string $stack1 $comm'

test_registers_survive_entry_probes() { mount_tracefs && check_registers p "$FETCHES"; }
test_registers_survive_return_probes() { mount_tracefs && check_registers r "$FETCHES \$retval \$arg1"; }

test_registers_and_the_red_zone_survive_probes_inside_a_function() {
  mount_tracefs
  converse traced "$PROGRAMS/live_registers"
  local name offset count=0
  while read -r name offset; do
    probe "p:t/at$offset $name+$offset $FETCHES"
    count=$((count + 1))
  done < <(instructions "$PROGRAMS/live_registers" | grep '^in_the_middle ' | head -n -1)
  assert_eq 50 "$count"
  tell 'call 20'
  assert_eq $((20 * count)) "$(count_records)"
  hang_up
}

test_a_probe_after_skipped_pushes_sees_the_entrys_stack() {
  mount_tracefs
  converse traced "$PROGRAMS/live_registers"
  # shellcheck disable=SC2016
  probe 'p:t/plain by_jump %sp $stack0' 'p:t/pushed by_pushes %sp $stack0'
  tell 'call 1'
  assert_eq "$(records plain | sed 's/.*) //')" "$(records pushed | sed 's/.*) //')"
  hang_up
}

test_every_shape_works_or_is_refused_with_a_reason() {
  mount_tracefs
  converse traced "$PROGRAMS/shapes"
  probe 'p:entries/ shapes:*' 'r:returns/ shapes:*'
  tell 'call 16'
  local name
  for name in long_first short_first pushes_then_long push_then_short all_short marked across_lines \
    one_byte two_bytes three_bytes four_bytes bare_label loads_relative branches_first calls_first \
    counts_down switches_in has_cold_part restores_stack compiled; do
    assert_eq '16 16' "$(hits_of "p_${name}_0") $(hits_of "r_${name}_0")" "$name"
  done
  assert_eq 32 "$(hits_of p_beside_cramped_0)"
  local list
  list=$(<"$MNT/utracefs/list")
  assert_match 'cramped - refused .*too short' "$list"
  for name in branch table pointer lea cold_part exception; do
    assert_match "entered_by_$name - refused .*other code enters" "$list"
  done
  hang_up
}

# Which probes share a patch depends on their order, so both orders are tried.
check_every_instruction() {
  mount_tracefs
  converse traced "$PROGRAMS/$1"
  instructions "$PROGRAMS/$1" | "$2" | try_each
  tell 'call 16'
  assert_that "$(stat_of armed_sites) > 120"
  assert_eq '16 16' "$(hits_of loads_relative_0) $(hits_of calls_first_0)"
  # Where a function has no branches, each of its probes fires once a call, or is not enabled.
  assert_no_match ' ([1-9]|1[0-57-9]|[2-9][0-9]) +0$' \
    "$(grep -E '^ *(short_first|pushes_then_long|push_then_short|all_short|marked|live_nops)_' "$MNT/kprobe_profile")"
  remove_probes
  synchronize
  tell 'call 16'
  hang_up
}

test_every_instruction_in_rising_order() { check_every_instruction shapes cat; }
test_every_instruction_in_falling_order() { check_every_instruction shapes_fixed tac; }

test_a_probe_inside_anothers_jump_shares_it() {
  mount_tracefs
  converse traced "$PROGRAMS/shapes"
  define 'p:t/inner pushes_then_long+3'
  probe 'p:t/outer pushes_then_long'
  put events/t/inner/enable 1
  tell 'call 5'
  put events/t/outer/enable 0
  tell 'call 7'
  assert_eq '5 12' "$(hits_of outer) $(hits_of inner)"
  hang_up
}

test_refusals_reach_the_error_log() {
  mount_tracefs
  converse traced "$PROGRAMS/shapes"
  local line reason
  while IFS='|' read -r line reason; do
    assert_fails 'write error' append kprobe_events "$line"
    assert_match "$reason" "$(tail -n 3 "$MNT/error_log")"
  done <<'END'
p calls_kernel+3|system call
p relocated_text|text relocation
p restartable+5|restartable sequence
p holds_data+5|may be data
r libc:dlopen|return address
r libc:vfork|return address
r tail_calls_dlsym|jumps to code
r _start|not by a call
END
  hang_up
}

run_tests "$@"
