#!/bin/bash
# Tracing follows a program through fork, exec, dlopen and changes to its circumstances.
TIME_LIMIT=600
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=tests/lib/attach.sh
. "$SOURCE_DIR/tests/lib/attach.sh"

# Each record's pid is the one that the child passed.
count_children_recorded() {
  records child | awk '{ n = split($1, task, "-"); if ($NF == "pid=" task[n]) good++ }
    END { print good + 0 }'
}

test_children_are_traced_while_threads_hit_probes_and_removals_are_pending() {
  mount_tracefs
  converse traced "$PROGRAMS/spawner"
  mkdir "$MNT/instances/noise"
  probe 'p:t/child in_child pid=%di:s64'
  local how expected=0
  for how in fork vfork spawn exec; do
    say "$how 10"
    until read -r -t 0 -u "$FROM_PARTNER"; do
      define 'p:n/entry background' 'r:n/return background'
      put instances/noise/events/n/enable 1
      put instances/noise/events/n/enable 0
      append kprobe_events '-:n/'
    done
    hear
    assert_eq $((expected += 10)) "$(count_children_recorded)" "records after $how; $(cat "$MNT/error_log")"
  done
  wait_until prints 1 stat_of targets
  assert_eq 0 "$(stat_of untraced_children)"
  hang_up
}

test_a_record_after_exec_has_the_new_name() {
  release_only
  mount_tracefs
  cp "$PROGRAMS/spawner" renamed
  converse traced "$PROGRAMS/spawner" ./renamed
  probe 'p:t/child renamed:in_child'
  tell other 1
  assert_match '^ *renamed-[0-9]+ ' "$(records child)"
  hang_up
}

# run_untraced_child PROGRAM [PREFIX...]: it exits with 0, and makes no record.
run_untraced_child() {
  converse "${@:2}" "$UTRACEFS" run "$MNT" -- "$PROGRAMS/spawner" "$1"
  echo 'p:t/child in_child' | "${@:2}" tee "$MNT/kprobe_events" >/dev/null
  echo 1 | "${@:2}" tee "$MNT/events/enable" >/dev/null
  tell other 3
  tell spawn 1
  assert_eq 1 "$("${@:2}" grep -c ' child: ' "$MNT/trace")"
  hang_up
}

test_a_static_program_runs_untraced() {
  release_only
  mount_tracefs
  gcc -static -xc -o static - <<<'int main() { return 0; }'
  run_untraced_child ./static
}

test_a_setuid_program_runs_untraced() {
  release_only
  require_root
  mount_tracefs
  mkdir setuid
  mount -t tmpfs -o suid tmpfs setuid
  install -o nobody -m 4755 "$PROGRAMS/spawner" setuid/spawner
  run_untraced_child setuid/spawner
}

# What a program sees of itself, before and after the change $1.
observe() {
  local command
  for command in descriptors threads signals 'call 5' "$1" 'call 5' signals; do
    tell "$command"
    echo "$command: $REPLY"
  done
  tell fork 5
}

# The program behaves the same with probes as without. Probes stay in, and more can go in.
check_change() {
  mkdir jail
  mount_tracefs
  converse "$PROGRAMS/changeling"
  observe "$1" >untraced
  hang_up

  converse traced "$PROGRAMS/changeling"
  probe 'p:t/before step'
  observe "$1" >traced
  CHILD=$REPLY
  assert_eq "$(<untraced)" "$(<traced)"
  assert_that "$(count_records before) + 5 * $(stat_of untraced_children) == 15"
  probe 'r:t/after step'
  tell call 3
  assert_eq 3 "$(count_records after)"
  hang_up
  wait_until prints 0 stat_of targets
}

check_change_keeps_children_traced() {
  check_change "$1"
  assert_eq 0 "$(stat_of untraced_children)"
}

test_closefrom() { release_only; check_change_keeps_children_traced closefrom; }
test_chroot() { check_change_keeps_children_traced chroot; }
test_unshare_mounts() { release_only; check_change_keeps_children_traced unshare_mounts; }
test_unshare_pids() { check_change_keeps_children_traced unshare_pids; }
test_pthread_exit_in_main() { check_change_keeps_children_traced pthread_exit; }
test_unshare_user() { release_only; check_change unshare_user; }
test_unshare_network() { release_only; check_change unshare_network; }
test_a_seccomp_filter_that_kills_on_socket() { release_only; check_change 'die_on 41'; }

test_a_worker_that_has_dropped_its_privileges_is_traced() {
  require_root
  check_change_keeps_children_traced setuid
  assert_eq 5 "$(records_of "$CHILD" before)"
}

test_a_daemonised_program_is_traced_under_its_new_pid() {
  release_only
  mount_tracefs
  converse traced "$PROGRAMS/changeling"
  probe 'p:t/step step'
  tell daemonize
  local daemon=$REPLY
  STARTED+=("$daemon")
  tell call 4
  assert_eq 4 "$(records_of "$daemon" step)"
  wait_until prints 1 stat_of targets
  hang_up
  wait_until prints 0 stat_of targets
}

test_a_pending_probe_is_armed_before_a_plugins_constructor() {
  mount_tracefs
  converse traced "$PROGRAMS/plugin_host"
  probe 'p:t/first libplugin_first:plugin_work n=%di:s64'
  assert_match pending "$(<"$MNT/utracefs/list")"
  tell open 1
  tell call 2
  assert_eq 'n=-1 n=0 n=1' "$(records first | awk '{ print $NF }' | xargs)"
  hang_up
}

test_another_library_at_the_same_address_gets_no_stale_patch() {
  mount_tracefs
  converse traced "$PROGRAMS/plugin_host"
  probe 'p:t/first libplugin_first:plugin_work'
  tell open 1
  local page=$((REPLY / 4096))
  put events/t/first/enable 0 # Its code is still to be restored when the library goes.
  tell close
  tell open 2
  assert_eq "$page" $((REPLY / 4096)) "the page of the second plugin"
  put events/t/first/enable 1
  synchronize
  tell call 5
  assert_eq '' "$(changed_code "$PID" "$PROGRAMS/libplugin_second.so")"
  assert_eq 1 "$(count_records first)"
  tell close
  tell open 1
  tell call 5
  assert_eq 7 "$(count_records first)"
  hang_up
}

test_probes_come_and_go_while_plugins_do() {
  mount_tracefs
  converse traced "$PROGRAMS/plugin_host"
  define 'p:t/first libplugin_first:plugin_work' 'r:t/second libplugin_second:plugin_work'
  say churn
  for _ in {1..40}; do
    put events/t/enable 1
    put events/t/enable 0
    synchronize
  done
  tell host 0
  hear
  hang_up
}

test_a_thousand_live_threads_give_exact_counts() {
  mount_tracefs
  converse traced "$PROGRAMS/thread_crowd"
  probe 'p:t/child per_thread pid=%di:s64'
  tell live 1000
  assert_eq 10000 "$(count_children_recorded)"
  hang_up
}

test_short_lived_threads_give_exact_counts_in_bounded_memory() {
  local threads=100000 shared
  ! is_sanitized || threads=10000
  mount_tracefs
  converse traced "$PROGRAMS/thread_crowd"
  probe 'p:t/thread per_thread'
  tell brief "$threads"
  assert_eq "$threads 0" "$(hits_of thread) $(stat_of lost_events)"
  shared=$(status_of "$PID" RssShmem)
  assert_that "$shared < 16384" "KiB of shared memory"
  hang_up
}

test_exited_targets_give_back_what_they_held() {
  mount_tracefs
  converse traced "$PROGRAMS/spawner"
  probe 'p:t/child in_child pid=%di:s64'
  tell exec 2
  wait_until prints 1 stat_of targets
  local descriptors
  descriptors=$(count_descriptors "$DAEMON")
  tell fork 50
  tell exec 50
  wait_until prints 1 stat_of targets
  assert_eq 102 "$(count_children_recorded)"
  wait_until prints "$descriptors" count_descriptors "$DAEMON"
  assert_that "$(grep -c memfd:utracefs- "/proc/$DAEMON/maps") <= 7" "one target's, the spare, its own three"
  hang_up
}

run_tests "$@"
