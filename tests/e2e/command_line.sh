#!/bin/bash
# mount, run, attach and detach as users type them, and what they say when they cannot work.
# shellcheck source=tests/lib/harness.sh
. "$(dirname "$0")/../lib/harness.sh"

# refused STATUS REGEX ARGUMENT...
refused() {
  assert_fails "$2" "$UTRACEFS" "${@:3}"
  assert_eq "$1" "$STATUS" "the status of utracefs ${*:3}"
}

is_mounted() { grep -q " $MNT fuse.utracefs " /proc/self/mounts; }
compile() { echo 'int main() { return 0; }' | "$@" -x c -; }

test_help_and_version() {
  assert_match '^utracefs [0-9]+\.[0-9]+\.[0-9]+$' "$("$UTRACEFS" --version)"
  for subcommand in mount run attach detach enter shell; do
    assert_match "^  $subcommand " "$("$UTRACEFS" --help)"
    assert_match "^Usage: utracefs $subcommand" "$("$UTRACEFS" "$subcommand" --help)"
  done
}

test_misuse_gives_status_2() {
  refused 2 '^Usage'
  refused 2 'not expected: monut' monut
  refused 2 'DIR is required.*utracefs mount --help' mount
  refused 2 'name the program' run "$MNT" --
  refused 2 'not a process id' attach "$MNT" 0x10
  refused 2 'not in range' detach "$MNT" 0
  refused 2 'PID' attach "$MNT" 99999999999999999999
  refused 2 'takes nothing after' mount "$MNT" -- x
  refused 2 '--run .* or --pid' shell
  refused 2 'excludes' shell --run true --pid 5
  refused 2 'not a process id' shell --pid ''
  refused 2 'in quotes' shell --run python3 slow.py
  refused 2 'fusermount3 -u' umount "$MNT"
}

test_a_mount_with_no_standard_descriptors_returns_and_serves() {
  require_fuse
  timeout 20 "$UTRACEFS" mount "$MNT" <&- >&- 2>&-
  assert_eq 1 "$(<"$MNT/tracing_on")"
}

test_mount_explains_a_bad_mount_point() {
  refused 1 'make the directory first' mount "$TMP/absent"
  touch file
  refused 1 'Not a directory' mount file
  mount_tracefs
  refused 1 'is a utracefs mount already' mount "$MNT/"
}

test_mount_explains_a_missing_fuse_device() {
  mount -t tmpfs tmpfs /dev
  assert_fails '/dev/fuse.*modprobe fuse' "$UTRACEFS" mount -f "$MNT"
  umount /dev
}

test_a_plain_directory_is_no_mount() {
  spawn sleep 600
  refused 125 'not a utracefs mount.*utracefs mount' run "$MNT" -- true
  refused 125 'not a utracefs mount' enter "$MNT" -- true
  refused 1 'not a utracefs mount' attach "$MNT" "$PID"
  refused 1 'not a utracefs mount' detach "$MNT" "$PID"
}

test_a_background_mount_is_ready_on_return_and_ends_on_unmount() {
  require_fuse
  local folder="$TMP/a b,c" output
  mkdir "$folder"
  # This would not end if the daemon kept either descriptor of the pipe.
  output=$("$UTRACEFS" mount 'a b,c' 2>&1 5>&1)
  assert_eq '' "$output"
  assert_eq 1 "$(cat "$folder/tracing_on")"
  MNT=$folder converse traced "$PROGRAMS/doubler"
  MNT=$folder probe 'p:t/twice twice'
  tell intact && assert_eq 0 "$REPLY"
  fusermount3 -u "$folder"
  is_intact() { tell intact && ((REPLY == 1)); }
  wait_until is_intact
  hang_up
}

test_a_signal_unmounts_and_restores_the_targets() {
  for signal in TERM INT HUP; do
    mount_tracefs
    converse traced "$PROGRAMS/doubler"
    probe 'p:t/twice twice'
    kill "-$signal" "$DAEMON"
    wait_until has_ended "$DAEMON"
    unmount_tracefs
    ! is_mounted || fail "still mounted after SIG$signal"
    tell intact && assert_eq 1 "$REPLY"
    hang_up
  done
}

test_a_new_mount_clears_a_stale_one() {
  mount_tracefs
  kill_daemon
  refused 125 'has died.*utracefs mount' run "$MNT" -- true
  mount_tracefs
  assert_eq 1 "$(grep -c " $MNT " /proc/self/mounts)"
  traced true
}

test_the_daemon_raises_its_descriptor_limit() {
  ulimit -Sn 100
  mount_tracefs
  assert_eq "$(ulimit -Hn)" "$(awk '/open files/ { print $4 }' "/proc/$DAEMON/limits")"
}

test_a_probe_without_a_target_says_what_to_do() {
  mount_tracefs
  assert_fails 'write error' append kprobe_events 'p:t/twice twice'
  assert_match 'utracefs (run|attach)' "$(cat "$MNT/error_log")"
}

test_run_becomes_the_program() {
  mount_tracefs
  spawn traced sh -c 'echo $$ >pid; exit 7'
  reap "$PID"
  assert_eq "7 $PID" "$STATUS $(cat pid)"
  assert_eq '--help|--|[a,b]||-o|' "$(traced printf '%s|' --help -- '[a,b]' '' -o)"
  assert_eq '-x|--|' "$("$UTRACEFS" run "$MNT" printf '%s|' -x --)"
  assert_eq "$(ls /proc/self/fd)" "$(traced ls /proc/self/fd)" "the open descriptors"
}

test_run_keeps_other_preloads_and_one_agent() {
  mount_tracefs
  assert_match '^libm.so.6:[^:]*/libutracefs-agent.so$' \
    "$(LD_PRELOAD=libm.so.6 traced "$UTRACEFS" run "$MNT" -- printenv LD_PRELOAD)"
}

test_run_refuses_what_it_cannot_trace() {
  require gcc musl-gcc
  mount_tracefs
  compile gcc -static -o static
  compile gcc -m32 -o narrow
  compile musl-gcc -o musl
  printf '#! %s/static -x\n' "$TMP" | install /dev/stdin script
  touch text
  refused 126 'statically linked.*use a dynamically' run "$MNT" -- ./static
  refused 126 '/static: it is statically linked' run "$MNT" -- ./script
  refused 126 '32-bit' run "$MNT" -- ./narrow
  refused 126 "musl.*not glibc's" run "$MNT" -- ./musl
  refused 126 'Permission denied' run "$MNT" -- ./text
  refused 127 'cannot run no-such-program' run "$MNT" -- no-such-program
}

test_run_refuses_a_setuid_program() {
  require_root
  mount_tracefs
  mkdir privileged
  mount -t tmpfs -o suid tmpfs privileged
  install -o nobody -m 4755 /bin/true privileged
  refused 126 'setuid.*attach as root' run "$MNT" -- privileged/true
}

test_run_takes_a_program_built_with_asan() {
  ! is_sanitized || skip "it would run a sanitized utracefs under the agent"
  require gcc
  mount_tracefs
  compile gcc -fsanitize=address -o sanitized
  probe 'p:t/main sanitized:main'
  traced env -u ASAN_OPTIONS "$UTRACEFS" run "$MNT" -- ./sanitized
  assert_eq 1 "$(count_records main)"
}

test_attach_and_detach() {
  mount_tracefs
  converse "$PROGRAMS/doubler"
  refused 1 "cannot detach from $PID" detach "$MNT" "$PID"
  "$UTRACEFS" attach "$MNT" "0$PID"
  probe 'p:t/twice twice'
  tell call 3
  "$UTRACEFS" detach "$MNT" "$PID"
  tell call 5
  tell intact && assert_eq 1 "$REPLY"
  assert_eq 3 "$(count_records twice)"
  hang_up
}

# expect_progress PID TEXT COMMAND: while that process is stopped, the command's terminal counts.
expect_progress() {
  require script
  freeze "$1"
  spawn script -qefc "$3; echo over" screen >/dev/null </dev/null
  wait_until grep -sq "$2.* (1 s)" screen
  kill -CONT "$1"
  finish
  assert_match $'s\\)\r\033\\[K[a-z]' "$(<screen)"
}

# serve_second FOLDER: sets $PID to a daemon that can be stopped, to make files there slow.
serve_second() {
  spawn "$UTRACEFS" mount -f "$1"
  wait_until test -e "$1/trace"
}

test_a_wait_for_the_daemon_shows_progress_on_a_terminal() {
  mount_tracefs
  expect_progress "$DAEMON" 'waiting for the daemon' "$UTRACEFS run $MNT -- true"
}

test_a_slow_write_shows_progress_on_the_writers_terminal() {
  mount_tracefs
  mkdir slow
  serve_second slow
  expect_progress "$PID" 'for this write' "echo 'p $TMP/slow/instances/../trace:0x10' >>$MNT/uprobe_events"
}

test_a_slow_analysis_shows_progress_before_the_program_starts() {
  [[ -d /usr/lib/debug ]] || unavailable /usr/lib/debug
  mount_tracefs
  probe 'p:t/twice doubler:twice'
  serve_second /usr/lib/debug
  expect_progress "$PID" "analysing the program's code" "$UTRACEFS run $MNT -- $PROGRAMS/doubler </dev/null"
  assert_eq 0 "$(stat_of untraced_children)"
}

run_tests "$@"
