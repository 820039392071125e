# The release's commands, flags and exit statuses. Part of tests/e2e/compatibility.sh.

status_of_command() {
  local status=0
  "$UTRACEFS" "$@" &>/dev/null || status=$?
  echo "$status"
}

is_unmounted() { ! mountpoint -q "$MNT"; }

test_help_and_version() {
  local flag command
  for flag in -V --version; do assert_match '^utracefs [0-9]+\.[0-9]+\.[0-9]+$' "$("$UTRACEFS" $flag)"; done
  for flag in -h --help; do
    for command in mount run attach detach enter shell; do
      assert_match "^ +$command " "$("$UTRACEFS" $flag)"
      assert_match "utracefs $command" "$("$UTRACEFS" $command $flag)"
    done
  done
}

test_mount() {
  require_fuse
  "$UTRACEFS" mount "$MNT"
  assert_eq 1 "$(cat "$MNT/tracing_on")"
  fusermount3 -u "$MNT"
  # What mount.fuse3 runs for `mount -t fuse.utracefs`.
  "$UTRACEFS" none "$MNT" -o rw,nosuid,nodev,noatime,nofail
  assert_match "^none $MNT fuse.utracefs " "$(cat /proc/self/mounts)"
  umount "$MNT"
  local way
  for way in -f:TERM --foreground:INT -f:HUP; do
    spawn env --default-signal "$UTRACEFS" mount "${way%:*}" "$MNT"
    wait_until test -e "$MNT/tracing_on"
    stop "$PID" "${way#*:}"
    assert_eq 0 "$STATUS" "the status after ${way#*:}"
    is_unmounted
  done
}

test_run() {
  mount_tracefs
  probe 'p:g/work subject:work'
  "$UTRACEFS" run "$MNT" -- "$SUBJECT" <<<1 >/dev/null
  "$UTRACEFS" run "$MNT" sh -c "$SUBJECT; true" <<<10 >/dev/null
  LD_PRELOAD=$PREFIX/lib/utracefs/libutracefs-agent.so UTRACEFS_ADDRESS=$(cat "$MNT/utracefs/address") \
    "$SUBJECT" <<<100 >/dev/null
  assert_eq 111 "$(hits_of work)"
  spawn traced sh -c 'echo $$ >pid'
  finish
  assert_eq "$PID" "$(cat pid)"
}

test_attach_and_detach() {
  mount_tracefs
  probe 'p:g/work subject:work'
  converse "$SUBJECT"
  "$UTRACEFS" attach "$MNT" "$PID"
  tell 3
  "$UTRACEFS" detach "$MNT" "$PID"
  tell 4
  assert_eq 3 "$(hits_of work)"
  hang_up
}

test_enter() {
  mount_tracefs
  converse traced "$SUBJECT"
  "$UTRACEFS" enter "$MNT" -- sh -c 'echo p:g/one work >>/sys/kernel/tracing/kprobe_events'
  "$UTRACEFS" enter "$MNT" sh -c 'echo p:g/two work >>/sys/kernel/debug/tracing/kprobe_events'
  assert_eq $'p:g/one work\np:g/two work' "$(cat "$MNT/kprobe_events")"
  assert_match ' T work$' "$(SHELL=/bin/sh "$UTRACEFS" enter "$MNT" <<<'grep work /proc/kallsyms')"
}

test_shell() {
  require_fuse
  local list=(cat /sys/kernel/tracing/utracefs/targets)
  assert_match '^[0-9]+ sleep traced$' "$("$UTRACEFS" shell --run 'sleep 600' -- "${list[@]}")"
  converse "$SUBJECT"
  assert_eq "$PID subject traced" "$("$UTRACEFS" shell --pid "$PID" -- "${list[@]}")"
  assert_eq "$PID subject traced" "$(SHELL=/bin/sh "$UTRACEFS" shell --pid="$PID" <<<"${list[*]}")"
  hang_up
}

test_exit_statuses() {
  mount_tracefs
  assert_eq 1 "$(status_of_command mount absent)"
  assert_eq 1 "$(status_of_command attach absent $$)"
  assert_eq 1 "$(status_of_command detach "$MNT" $$)"
  assert_eq 2 "$(status_of_command)"
  assert_eq 2 "$(status_of_command attach "$MNT" word)"
  assert_eq 2 "$(status_of_command shell)"
  assert_eq 125 "$(status_of_command run absent -- true)"
  assert_eq 125 "$(status_of_command enter absent -- true)"
  assert_eq 126 "$(status_of_command run "$MNT" -- /etc/passwd)"
  assert_eq 127 "$(status_of_command run "$MNT" -- ./absent)"
  assert_eq 42 "$(status_of_command run "$MNT" -- sh -c 'exit 42')"
  assert_eq 42 "$(status_of_command enter "$MNT" -- sh -c 'exit 42')"
  assert_eq 42 "$(status_of_command shell --run 'sleep 600' -- sh -c 'exit 42')"
}

test_installed_paths() {
  ls "$PREFIX"/{bin/utracefs,lib/utracefs/libutracefs-agent.so,lib/systemd/user/utracefs.service} \
    "$PREFIX"/share/{man/man1/utracefs.1,bash-completion/completions/utracefs} >/dev/null
}
