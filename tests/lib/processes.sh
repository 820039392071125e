# Starts, talks to and ends processes. Part of harness.sh.
# shellcheck shell=bash disable=SC2034

# traced COMMAND...: runs it under the mount's probes.
traced() { "$UTRACEFS" run "$MNT" -- "$@"; }

# spawn [traced] COMMAND...: starts it in the background and sets $PID. It is ended with the test.
spawn() {
  [[ $1 != traced ]] || set -- "$UTRACEFS" run "$MNT" -- "${@:2}"
  "$@" <&0 &
  PID=$!
  STARTED+=("$PID")
}

# start_traced COMMAND...: spawns it, and waits until it is a target.
start_traced() {
  spawn traced "$@"
  wait_until is_target "$PID"
}

is_target() { grep -qE "^ *$1\s.*\straced$" "$MNT/utracefs/targets"; }
has_ended() { ! grep -sq '^State:.[^Z]' "/proc/$1"/task/*/status; }

# reap PID: waits for its end and sets $STATUS.
reap() {
  local pid others=()
  STATUS=0
  wait "$1" 2>/dev/null || STATUS=$?
  for pid in "${STARTED[@]}"; do [[ $pid == "$1" ]] || others+=("$pid"); done
  STARTED=("${others[@]}")
}

# finish [PID]: waits for it to exit with status 0.
finish() {
  reap "${1:-$PID}"
  assert_eq 0 "$STATUS" "the status of process ${1:-$PID}"
}

# stop [PID [SIGNAL]]: signals it, waits for its end and sets $STATUS.
stop() {
  kill "-${2:-TERM}" "${1:-$PID}"
  reap "${1:-$PID}"
}

# freeze PID: returns once SIGSTOP has reached all its threads.
freeze() {
  kill -STOP "$1"
  wait_until is_stopped "$1"
}

is_stopped() { ! grep -q '^State:.[^T]' "/proc/$1"/task/*/status; }

end_started() {
  local pid
  for pid in "${STARTED[@]}"; do
    # shellcheck disable=SC2046
    kill -KILL "$pid" $(descendants "$pid")
    wait "$pid"
  done 2>/dev/null
}

descendants() {
  local child
  for child in $(pgrep -P "$1"); do
    echo "$child"
    descendants "$child"
  done
}

# converse [traced] COMMAND...: spawns a program that uses serve() of program.h, and waits for its
# "ready". It becomes the one that tell, say, hear and hang_up talk to.
converse() {
  local pipes
  pipes=$(mktemp -u "$TMP/pipe.XXXXXX")
  mkfifo "$pipes.in" "$pipes.out"
  [[ $1 != traced ]] || set -- "$UTRACEFS" run "$MNT" -- "${@:2}"
  "$@" <"$pipes.in" >"$pipes.out" &
  PID=$! PARTNER=$!
  STARTED+=("$PID")
  exec {TO_PARTNER}>"$pipes.in" {FROM_PARTNER}<"$pipes.out"
  hear
  assert_eq ready "$REPLY" "the greeting of $*"
}

say() { echo "$*" >&"$TO_PARTNER"; }
# hear: sets $REPLY to the program's next line.
hear() { read -r -t "${WAIT_LIMIT:-60}" -u "$FROM_PARTNER" || fail "process $PARTNER did not answer"; }
tell() { say "$@" && hear; }

# hang_up: tells the program to quit, and checks its status.
hang_up() {
  say quit
  exec {TO_PARTNER}>&- {FROM_PARTNER}<&-
  finish "$PARTNER"
}

# allow_ordinary_user: lets as_user reach FUSE and copies of the built files, in this namespace only.
allow_ordinary_user() {
  require_root
  local home=$TMP/user
  mkdir "$home"
  mount -t tmpfs -o mode=755,dev tmpfs "$home"
  mknod -m 666 "$home/fuse" c 10 229
  mount --bind "$home/fuse" /dev/fuse
  cp -r "$BUILD_DIR/bin" "$BUILD_DIR/lib" "$home"
  mkdir "$home/programs"
  mount --bind "$PROGRAMS" "$home/programs"
  UTRACEFS=$home/bin/utracefs PROGRAMS=$home/programs
  chown nobody: "$TMP" "$MNT"
  cp "$SOURCE_DIR/tests/lib/tsan.supp" "$home"
  TSAN_OPTIONS+=:suppressions=$home/tsan.supp
}

# A command prefix, as in: spawn "${AS_USER[@]}" COMMAND...
AS_USER=(setpriv --reuid=65534 --regid=65534 --clear-groups)
as_user() { "${AS_USER[@]}" "$@"; }
