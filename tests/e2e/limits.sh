#!/bin/bash
# At the engine's limits the program goes on, and the user is told.
# shellcheck disable=SC2016 # the traced shells expand their own commands
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/children.sh
. "$SOURCE_DIR/tests/lib/children.sh"

test_threads_past_the_limit_are_counted_and_explained() {
  mount_tracefs
  converse traced "$PROGRAMS/thread_crowd"
  probe 'p:t/thread per_thread'
  tell live 4100
  assert_that "$(hits_of thread) >= 40960"
  assert_eq 41000 $(($(hits_of thread) + $(stat_of lost_events)))
  wait_until grep -q 'over 4096 threads' "$MNT/error_log"
  hang_up
}

test_processes_past_the_limit_run_untraced() {
  mount_tracefs
  mkfifo never
  spawn traced bash -c 'for _ in {1..1030}; do read -r <>never & done; : >forked; wait'
  local family=$PID
  wait_until test -e forked
  wait_until prints 7 stat_of untraced_children
  assert_eq 1024 "$(stat_of targets)"
  assert_match 'is not traced: .*at most 1024 processes' "$(<"$MNT/error_log")"
  assert_fails 'at most 1024 processes' traced true
  spawn sleep 600
  assert_fails 'at most 1024 processes' "$UTRACEFS" attach "$MNT" "$PID"

  printf '\n%.0s' {1..1030} >never
  finish "$family"
  traced true
}

# check_limit OPTION NAME VALUE...: a child runs as ever under each value, and is traced or counted.
# The last value leaves room for the agent, and some other does not.
check_limit() {
  local value before
  mount_tracefs
  probe 'p:t/write libc:write'
  for value in "${@:3}"; do
    local command=(sh -c "ulimit $1 $value; /bin/echo ran; :")
    [[ $(outcome "${command[@]}") == $'ran\nstatus 0' ]] || continue
    before=$(stat_of untraced_children)
    : >"$MNT/trace"
    assert_unchanged "${command[@]}"
    assert_that "$(count_records write) + $(stat_of untraced_children) > $before" "under $value"
  done
  assert_eq 1 "$(count_records write)"
  assert_match "\\(/bin/echo\\) is not traced: $2" "$(<"$MNT/error_log")"
}

test_rlimit_data() { check_limit -d RLIMIT_DATA {200..400..20} 1000 1100 2000; }
test_rlimit_as() { check_limit -v RLIMIT_AS {2400..4000..200} 8000 30000 90000 120000; }
test_rlimit_stack() { check_limit -s RLIMIT_STACK 32 48 64 128; }
test_rlimit_nofile() { check_limit -n RLIMIT_NOFILE {4..12}; }

test_a_shell_that_lowers_its_own_address_space_keeps_nearly_all_of_it() {
  mount_tracefs
  assert_unchanged bash -c 'ulimit -v 20000; x=$(seq 200000); echo ${#x}'
  assert_match '\(.*bash\) is not traced: RLIMIT_AS' "$(<"$MNT/error_log")"

  probe 'p:t/chdir libc:chdir'
  assert_unchanged bash -c 'cd /; ulimit -v 120000; printf -v x %30000000s; cd /dev; echo ${#x}'
  assert_eq 2 "$(count_records chdir)"
}

test_run_starts_a_program_untraced_under_a_tight_limit() {
  ! is_sanitized || skip "a sanitized utracefs cannot start under it"
  mount_tracefs
  assert_eq $'ran\nstatus 0' "$(ulimit -v 30000 && outcome traced /bin/echo ran)"
  assert_named 1 '\(/bin/echo\) is not traced: RLIMIT_AS'
}

test_ifuncs_past_the_limit_are_named() {
  require gcc
  mount_tracefs
  local i
  for i in {1..2048}; do
    echo "static void* r$i(void) { return work; } long f$i(long) __attribute__((ifunc(\"r$i\")));"
  done | build app gcc -rdynamic
  assert_unchanged ./app
  assert_named 1 '\(./app\) has over 2048 IFUNCs'
}

run_tests "$@"
