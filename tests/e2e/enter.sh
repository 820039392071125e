#!/bin/bash
# enter and shell: what a command sees in them, and what it cannot reach.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

inside() { "${AS[@]}" "$UTRACEFS" enter "$MNT" -- "$@"; }
AS=()

become_ordinary_user() {
  allow_ordinary_user
  AS=("${AS_USER[@]}")
  spawn "${AS[@]}" "$UTRACEFS" mount -f "$MNT" 2>>"$TMP/daemon.log"
  DAEMON=$PID
  wait_until as_user test -e "$MNT/kprobe_events"
}

# Nothing is written until it is known to be a stand-in.
check_that_the_host_is_out_of_reach() {
  local name path before
  assert_eq '' "$(inside find /proc/sys/kernel /proc/sys/debug -type f -writable \
    -exec sh -c 'test "$(stat -fc %T "$1")" = tmpfs || echo "$1"' - {} \;)" "writable sysctls"
  for name in ftrace_enabled kptr_restrict sched_rt_runtime_us; do
    path=/proc/sys/kernel/$name
    [[ -e $path ]] || continue
    assert_eq tmpfs "$(inside stat -fc %T "$path")"
    before=$(cat "$path")
    assert_eq 7 "$(inside sh -c "echo 7 >$path && cat $path")"
    assert_eq "$before" "$(cat "$path")"
  done

  assert_eq $'/sys/kernel/tracing\n/sys/kernel/debug/tracing' \
    "$(inside awk '$3 == "tracefs" { print $2 }' /proc/mounts)"
  assert_eq /sys/kernel/debug "$(inside awk '$3 == "debugfs" { print $2 }' /proc/mounts)"
  inside test -e /sys/kernel/tracing/utracefs -a -e /sys/kernel/debug/tracing/utracefs
  assert_no_match sys_admin "$(inside setpriv --dump | grep -i capabilit)"
  mkdir spare
  assert_fails 'denied|superuser' inside mount -t tmpfs tmpfs spare
  assert_fails 'superuser|not permitted' inside umount /sys/kernel/tracing
}

test_the_host_is_out_of_reach() {
  mount_tracefs
  local before
  before=$(cat /proc/self/mounts)
  check_that_the_host_is_out_of_reach
  assert_eq "$before" "$(cat /proc/self/mounts)"
}

test_the_host_is_out_of_an_ordinary_users_reach() {
  become_ordinary_user
  check_that_the_host_is_out_of_reach
  assert_eq 65534 "$(inside id -u)"
}

test_a_working_directory_does_not_lead_behind_the_mount() {
  mount_tracefs
  mount -t tmpfs tmpfs /sys/kernel
  mkdir /sys/kernel/{tracing,debug}
  (cd /sys/kernel/tracing && inside test -e kprobe_events)
  umount /sys/kernel
}

test_a_kernel_without_tracing_will_do() {
  mount_tracefs
  mount -t tmpfs tmpfs /sys/kernel
  echo kept >/sys/kernel/note
  assert_eq $'kept\n1' "$(inside cat /sys/kernel/note /sys/kernel/debug/tracing/tracing_on)"
  assert_eq note "$(ls /sys/kernel)"
  umount /sys/kernel
}

test_kallsyms_follows_the_targets() {
  mount_tracefs
  mkfifo started
  spawn "$UTRACEFS" enter "$MNT" -- sh -c \
    'grep -c " twice$" /proc/kallsyms; read x <started; grep -c " T twice$" /proc/kallsyms' >counts
  local reader=$PID
  wait_until test -s counts
  converse traced "$PROGRAMS/doubler"
  echo >started
  finish "$reader"
  assert_eq $'0\n1' "$(cat counts)"
}

test_enter_runs_the_shell_and_passes_on_its_status() {
  mount_tracefs
  assert_fails '^/bin/dash$' env SHELL=/bin/dash "$UTRACEFS" enter "$MNT" <<<'echo $0; exit 9'
  assert_eq 9 "$STATUS"
  assert_eq 1 "$(inside "$UTRACEFS" enter /sys/kernel/tracing cat /sys/kernel/tracing/tracing_on)"
}

readonly WATCH_A_STEP='cd /sys/kernel/tracing
  echo "p:t/step step_1" >>kprobe_events && echo 1 >events/t/enable && head -n 1 trace_pipe'
assert_tidy() { assert_eq '' "$(compgen -G "$TMP/utracefs.*")" "what is left"; }

test_shell_runs_a_program_and_ends_it() {
  require_fuse
  cp "$BUILD_DIR/scripts/timing/timing_target" 'the target'
  assert_fails 'the target-[0-9]+ .* step:' \
    "$UTRACEFS" shell --run '"./the target"' -- sh -c "$WATCH_A_STEP; cp utracefs/targets $TMP; exit 3"
  assert_eq 3 "$STATUS"
  has_ended "$(awk '{ print $1 }' targets)"
  assert_tidy
}

test_shell_works_for_an_ordinary_user() {
  allow_ordinary_user
  cp "$BUILD_DIR/scripts/timing/timing_target" .
  assert_match ' step:' "$(as_user "$UTRACEFS" shell --run ./timing_target -- sh -c "$WATCH_A_STEP")"
  assert_tidy
}

test_an_ordinary_user_is_told_to_attach_from_outside() {
  allow_ordinary_user
  spawn "${AS_USER[@]}" sleep 600
  wait_until grep -q '^sleep' "/proc/$PID/comm"
  assert_fails 'attach from another terminal' \
    as_user "$UTRACEFS" shell --run 'sleep 600' -- "$UTRACEFS" attach /sys/kernel/tracing "$PID"
}

test_shell_attaches_and_lets_go() {
  require_fuse
  converse "$PROGRAMS/doubler"
  "$UTRACEFS" shell --pid "$PID" -- sh -ec 'cd /sys/kernel/tracing
    echo "p twice" >>kprobe_events; echo 1 >events/enable; grep -q armed utracefs/list'
  tell intact && assert_eq 1 "$REPLY"
  hang_up
  assert_tidy
}

test_shell_tidies_up_after_a_failure_or_a_signal() {
  require_fuse
  assert_fails 'cannot run no-such-program' "$UTRACEFS" shell --run no-such-program -- true
  assert_eq 127 "$STATUS"
  spawn "$UTRACEFS" shell --run 'sleep 600; echo never' -- sh -c 'touch inside; exec sleep 600'
  wait_until test -e inside
  local started pid
  started=$(descendants "$PID")
  stop
  assert_eq 143 "$STATUS"
  for pid in $started; do wait_until has_ended "$pid"; done
  assert_tidy
}

run_tests "$@"
