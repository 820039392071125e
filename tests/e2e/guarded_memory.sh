#!/bin/bash
# A fetch loads directly only from memory that cannot go unseen.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

ROUTES=(munmap syscall file_over mprotect own_instruction generated_code map_fixed move_away move_over guard key
  userfaultfd io_uring shmat process_madvise)

start_probed() {
  mount_tracefs
  probe 'p:t/show vanishing:show text=+0(%di):string'
}

texts() { records show | sed 's/.* text=//' | paste -sd ' '; }
attach() { "$UTRACEFS" attach "$MNT" "$PID"; }

# take_away ROUTE: fails if this machine has no such route.
take_away() {
  tell "$1"
  ((REPLY == 0)) || echo "this machine has no $1 for such memory" >&2
  ((REPLY == 0))
}

# The kernel reads past a protection key, so the text may still be there.
assert_gone() {
  if [[ $1 == key ]]; then assert_match '^("text"|\(fault\))$' "$2"; else assert_eq '(fault)' "$2" "$1"; fi
}

# The first fetch from the heap asks for a map, and the first after that finds its page readable.
learn_heap() {
  local maps
  maps=$(stat_of heap_maps)
  tell show
  wait_until has_more_maps_than "$maps"
  tell show
  put trace ''
}
has_more_maps_than() { (($(stat_of heap_maps) > $1)); }

# check_routes WHERE [ROUTE...]
check_routes() {
  local route routes=("${@:2}")
  (($# > 1)) || routes=("${ROUTES[@]}")
  start_probed
  for route in "${routes[@]}"; do
    put trace ''
    converse traced "$PROGRAMS/vanishing" "$1" "$PWD/libzeroed.so"
    [[ $1 == executable || $1 == *stack ]] || learn_heap
    tell show
    assert_eq '"text"' "$(texts)"
    put trace ''
    if take_away "$route"; then
      tell show
      assert_gone "$route" "$(texts)"
    fi
    hang_up
  done
}

test_the_executable_may_go_by_any_route() { check_routes executable; }
test_the_first_stack_may_go_by_any_route() { check_routes main_stack; }
test_a_threads_stack_may_go_by_any_route() { check_routes thread_stack; }
test_the_heap_may_go_by_any_route() { check_routes heap; }
test_the_break_may_shrink() { check_routes break brk; }
test_a_mapped_file_may_be_truncated() { check_routes file truncate; }

test_the_variables_of_a_library_go_with_it() {
  echo 'char zeroed[1 << 16];' | cc -shared -o libzeroed.so -x c -
  check_routes library dlclose
}

test_memory_may_have_gone_before_an_attach() {
  local route
  start_probed
  for route in executable:mprotect executable:guard main_stack:guard thread_stack:guard \
    executable:key thread_stack:userfaultfd heap:guard heap:key heap:userfaultfd; do
    put trace ''
    converse "$PROGRAMS/vanishing" "${route%:*}"
    if take_away "${route#*:}"; then
      attach
      [[ $route != heap:guard ]] || learn_heap
      tell show
      assert_gone "${route#*:}" "$(texts)"
    fi
    hang_up
  done
}

test_a_child_may_lack_what_its_parent_has() {
  local where
  start_probed
  for where in executable heap; do
    put trace ''
    converse traced "$PROGRAMS/vanishing" "$where"
    [[ $where != heap ]] || learn_heap
    tell show
    tell show_in_fork_without_it
    assert_eq '"text" (fault)' "$(texts)"
    hang_up
  done
}

# check_races COMMAND...: the last is the race, and is run for each route.
check_races() {
  local where route
  mount_tracefs
  probe 'p:t/show unmapper:show text=+0(%di):string'
  for where in executable heap; do
    for route in 0 1 2 3 4; do
      converse traced "$PROGRAMS/unmapper" "$where"
      [[ $where != heap ]] || learn_heap
      (($# == 1)) || tell "$1"
      tell "${!#} $route"
      assert_eq 1 "$(stat_of heap_direct)"
      hang_up
    done
  done
}

test_memory_may_go_while_a_fetch_is_preempted() { check_races thread; }
test_memory_may_go_while_a_fetch_runs_on_another_processor() { check_races parallel; }
test_memory_may_go_in_a_signal_handler_that_interrupts_a_fetch() { check_races signal; }
test_memory_may_go_where_membarrier_is_forbidden() { check_races sandbox parallel; }

# The filter kills on process_vm_readv, so whatever is shown was loaded directly.
check_stays_direct() {
  put trace ''
  tell forbid_reading
  tell show
  tell show_in_threads
  assert_eq '"text"'"$(printf ' "stack"%.0s' {1..10})" "$(texts)"
  hang_up
}

test_stacks_and_the_executable_stay_direct() {
  local where
  start_probed
  for where in executable main_stack thread_stack; do
    converse traced "$PROGRAMS/vanishing" "$where"
    check_stays_direct
    converse "$PROGRAMS/vanishing" "$where"
    attach
    check_stays_direct
  done
}

# Once its page is known, a fetch needs no system call.
test_the_heap_becomes_direct() {
  start_probed
  converse traced "$PROGRAMS/vanishing" heap
  learn_heap
  assert_eq 1 "$(stat_of heap_direct)"
  check_stays_direct
  converse "$PROGRAMS/vanishing" heap
  attach
  learn_heap
  check_stays_direct
}

test_stats_say_why_the_heap_is_not_direct() {
  local cause
  start_probed
  for cause in generated_code:generated_code key:protection_keys userfaultfd:userfaultfd \
    io_uring:io_uring shmat:unwatched_call forbid_reading:seccomp; do
    converse traced "$PROGRAMS/vanishing" heap
    if take_away "${cause%:*}"; then
      tell show
      assert_eq '0 1' "$(stat_of heap_direct) $(stat_of "heap_${cause#*:}")" "$cause"
    fi
    hang_up
  done
  put trace ''
  GLIBC_TUNABLES=glibc.pthread.rseq=0 converse traced "$PROGRAMS/vanishing" heap
  tell show
  assert_eq '"text" 1' "$(texts) $(stat_of heap_no_rseq)"
  hang_up
}

run_tests "$@"
