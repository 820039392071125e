# Drives utracefs and the kernel's uprobes by the same writes. Part of run.sh.
#
# In the kernel it uses only an instance and an event group of its own, on private copies of the
# programs, and deletes its events by name.
# shellcheck shell=bash disable=SC2034,SC2154

GROUP=utracefs_bench_$$
TRACERS=(ours)

SUBJECT=$TMP/subject
cp "$BUILD_DIR/tests/bench/bench_subject" "$SUBJECT"

open_kernel() {
  KERNEL=$TMP/kernel
  mkdir "$KERNEL"
  if mount -t tracefs tracefs "$KERNEL" 2>/dev/null && [[ -w $KERNEL/uprobe_events ]] &&
    mkdir "$KERNEL/instances/$GROUP"; then
    TRACERS+=(kernel)
    trap 'ended=$?; set +e; close_kernel; (exit "$ended"); end_test' EXIT
  else
    echo "The kernel's uprobes are skipped: they need root and tracefs."
  fi
}

close_kernel() {
  use kernel
  [[ ! -e $TRACE/events/$GROUP ]] || remove_group
  rmdir "$TRACE"
}

has_kernel() { [[ ${TRACERS[-1]} == kernel ]]; }

# use ours|kernel: sets $TRACE, the folder with the buffer, and $EVENTS, the file for definitions.
use() {
  TRACER=$1
  if [[ $1 == ours ]]; then
    TRACE=$MNT EVENTS=$MNT/uprobe_events
  else
    TRACE=$KERNEL/instances/$GROUP EVENTS=$KERNEL/uprobe_events
  fi
}

# fresh_mount: a new daemon, which keeps to the first CPU. Subjects keep to the second.
fresh_mount() {
  [[ -z $DAEMON ]] || unmount_tracefs
  mount_tracefs
  taskset -apc 0 "$DAEMON" >/dev/null
}

# start_subject: starts the program for the present tracer.
start_subject() {
  if [[ $TRACER == ours ]]; then converse traced "$SUBJECT"; else converse "$SUBJECT"; fi
  tell 'pin 1'
}

# places_of PROGRAM REGEX: prints NAME and PATH:OFFSET for each function that matches.
places_of() {
  local offset address
  read -r _ offset address _ < <(readelf -lW "$1" | grep 'LOAD.* R E ')
  { nm -t d --defined-only "$1" && nm -t d -D --defined-only "$1"; } 2>/dev/null | sort -u |
    awk -v path="$1" -v wanted="^($2)\$" -v shift=$((address - offset)) '
      $2 ~ /[tT]/ && $3 ~ wanted { printf "%s %s:0x%x\n", $3, path, $1 - shift }'
}

# add_events FILE: defines what is in it, in one write, since the kernel takes a write's end for a line's.
add_events() { dd if="$1" bs=8M status=none >>"$EVENTS"; }
switch_group() { echo "$1" >"$TRACE/events/$GROUP/enable"; }

remove_group() {
  switch_group 0
  echo "-:$GROUP/" >>"$EVENTS"
}

# trace_function NAME 'p|r ARGUMENTS'...: enables those probes on one of the subject's functions.
trace_function() {
  local place probe
  place=$(places_of "$SUBJECT" "$1" | cut -d ' ' -f 2)
  for probe in "${@:2}"; do
    echo "${probe:0:1}:$GROUP/${probe:0:1} $place${probe:1}" >>"$EVENTS" ||
      fail "$TRACER refused $probe at $place"
  done
  switch_group 1
}

# read_back COUNT: a cost counts only if every record is there. It empties the buffer.
read_back() {
  assert_eq "$1" "$(grep -vc '^#' "$TRACE/trace")" "records read back from $TRACER"
  : >"$TRACE/trace"
}

# kilobytes_of PID FIELD: from its status.
kilobytes_of() { awk -v field="$2:" '$1 == field { print $2 }' "/proc/$1/status"; }
