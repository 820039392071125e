# The mount at $MNT and its files. Part of harness.sh.
# shellcheck shell=bash disable=SC2034

require_fuse() { [[ -r /dev/fuse && -w /dev/fuse ]] || unavailable /dev/fuse; }

# mount_tracefs: starts a daemon, $DAEMON, which serves $MNT and logs to $TMP/daemon.log.
mount_tracefs() {
  require_fuse
  "$UTRACEFS" mount -f "$MNT" >>"$TMP/daemon.log" 2>&1 &
  DAEMON=$!
  wait_until is_serving
}

is_serving() {
  # An open, since a stale mount still answers for names that the kernel has cached.
  ! { : <"$MNT/kprobe_events"; } 2>/dev/null || return 0
  ! has_ended "$DAEMON" || fail "the daemon did not start"
  return 1
}

# unmount_tracefs: ends the daemon with SIGTERM, unless it has ended. It must exit with status 0.
unmount_tracefs() {
  local daemon=$DAEMON
  DAEMON=''
  kill "$daemon" 2>/dev/null || true
  (wait_until has_ended "$daemon") || kill -KILL "$daemon"
  reap "$daemon"
  ((STATUS == 0)) || report_failure "the daemon ended with status $STATUS"
  ((STATUS == 0))
}

# kill_daemon: SIGKILL, which leaves a stale mount for the next mount_tracefs to clear.
kill_daemon() {
  stop "$DAEMON" KILL
  DAEMON=''
}

# put FILE TEXT and append FILE TEXT write to a file of the mount.
put() { echo "$2" >"$MNT/$1"; }
append() { echo "$2" >>"$MNT/$1"; }

# define LINE...: adds kprobe events.
define() {
  local line
  for line; do
    append kprobe_events "$line" || fail "refused: $line"$'\n'"$(tail -n 3 "$MNT/error_log")"
  done
}

# probe LINE...: defines events, each written as TYPE:GROUP/[EVENT] ..., and enables them.
probe() {
  local line event
  for line; do
    define "$line"
    event=${line%% *}
    put "events/${event#*:}/enable" 1 || fail "cannot enable $event"$'\n'"$(tail -n 3 "$MNT/error_log")"
  done
}

remove_probes() {
  put events/enable 0
  : >"$MNT/kprobe_events"
}

synchronize() { put utracefs/sync 1; }
stat_of() { awk -v name="$1" '$1 == name { print $2 }' "$MNT/utracefs/stats"; }

# records [EVENT]: the lines of `trace`, without its header.
records() { awk -v tag="${1:+ $1: }" '!/^#/ && (tag == "" || index($0, tag))' "$MNT/trace"; }
count_records() { records "$@" | wc -l; }

# hits_of EVENT and misses_of EVENT read kprobe_profile.
hits_of() { awk -v name="$1" '$1 == name { print $2 }' "$MNT/kprobe_profile"; }
misses_of() { awk -v name="$1" '$1 == name { print $3 }' "$MNT/kprobe_profile"; }
